# conda env create -f environment.yml && conda activate gpubn && pip install --no-deps .
#
# On a machine with an NVIDIA GPU, add CuPy: conda install -c conda-forge cupy
name: gpubn
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - click>=8.5
  - defusedxml>=0.7.1
  - jinja2>=3.1
  - joblib>=1.4
  - lark>=1.1
  - lazy-loader>=0.4
  - networkx>=3.2
  - numba>=0.60
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2.2
  - psutil>=5.9.4
  - pyarrow>=16
  - pyreadstat>=1.3.4
  - python-calamine>=0.2
  - scipy>=1.13
  - threadpoolctl>=3.5
  # The extras plot, exact, dask and sklearn.
  - matplotlib-base>=3.10
  - pyscipopt>=5.6
  - distributed>=2024.8
  - scikit-learn>=1.6
