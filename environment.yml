# conda env create -f environment.yml && conda activate uwbkit && uwbkit reproduce
# conda-forge's versions lag, so these are pyproject.toml's ranges and not the lock's pins.
name: uwbkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12  # Binder reads only this form; 3.11 to 3.14 work
  - cloudpickle>=3.0
  - cvxpy>=1.5.2
  - distributed>=2024.8
  - filelock>=3.13
  - ipykernel>=6.17.1
  - ipywidgets>=7.7.1
  - joblib>=1.4
  - jupyter_core>=5.7
  - jupyterlab>=4.2
  - matplotlib-base>=3.9
  - nbformat>=5.10
  - numba>=0.61
  - numpy>=2.0
  - pandas>=2.2.3
  - papermill>=2.6
  - pillow>=10.0
  - platformdirs>=4.2
  - psutil>=5.9
  - pydantic>=2.8
  - pyyaml>=6.0
  - requests>=2.32
  - scikit-learn>=1.6
  - scipy>=1.16
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - pip
  - pip:
      - skops>=0.14  # conda-forge stops at 0.13
      - --editable .[ros]
