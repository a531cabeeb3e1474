"""The benchmark's inside: the one trial loop, and the tasks that feed it.

`loop` asks methods and grades their answers. A `task.Task` supplies trials, built-in methods and a
score. The notebooks use these directly. `uwbkit.benchmark` adds what a comparison of your own
needs: checked requests, sweeps, and files for a paper.
"""
