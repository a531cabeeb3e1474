"""Settings under which each kind of task takes about a second."""

TOA = {"models": "CM1", "snr_db": 10, "n_trials": 4, "n_frames": 20, "sample_rate_hz": 10e9}
NLOS = {"n_links": 200, "n_los": 100, "n_trials": 3, "n_tuning_trials": 1, "penalties": 1}
SCATTER = {
    "alphas": 1.5,
    "n_trials": 2,
    "n_tuning_trials": 1,
    "n_bootstraps": 2,
    "n_particles": 200,
}
