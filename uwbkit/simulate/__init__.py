"""Simulators, each a function of its settings and a random generator.

- `walk` goes from a `floor_plan` to CIRs and a log, through `walls` and `stages`.
- `links`, `captures` and `scatter` are the worlds of Yin's, the MIBC and Zeng's papers.
- `scenes` draws logs with chosen faults, and `board` prints one as a serial port would.
"""
