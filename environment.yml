# conda env create -f environment.yml && conda activate gpubn && pip install --no-deps .
#
# On a machine with an NVIDIA GPU, add CuPy: conda install -c conda-forge cupy
name: gpubn
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - defusedxml>=0.7
  - jinja2>=3.1
  - joblib>=1.4
  - lark>=1.1
  - networkx>=3.2
  - numba>=0.60
  - numpy>=2.0
  - openpyxl>=3.1
  - opt_einsum>=3.3
  - pandas>=2.2
  - psutil>=5.9
  - pyarrow>=16
  - python-calamine>=0.2
  - scipy>=1.13
  - typer>=0.15
  # The extras plot, exact, dask and sklearn.
  - matplotlib-base>=3.10
  - pyscipopt>=5.2
  - distributed>=2024.8
  - scikit-learn>=1.6
