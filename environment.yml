# From the checkout: conda env create -f environment.yml
name: loan-analytics
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - dask-core>=2026.8.0
  - distributed>=2026.8.0
  - fsspec>=2025.9.0
  - jinja2>=3.1.6
  - lazy-loader>=0.4
  - markupsafe>=2.0
  - matplotlib-base>=3.10.7
  - numba>=0.62.0
  - numpy>=2.2.0
  - openpyxl>=3.1.5
  - pandas>=2.3.3
  - pyarrow>=21.0.0
  - pydantic>=2.12
  - scikit-learn>=1.7.2
  - scipy>=1.15.0
  - sqlglot>=30
  - threadpoolctl>=3.5.0
  - tomlkit>=0.13.0
  - tqdm>=4.66
  - universal_pathlib>=0.3
  - pip
  - pip:
      - --editable .[dev]
