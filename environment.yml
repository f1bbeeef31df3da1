# conda supplies Python and a CPU build of torch. All other dependencies come from pyproject.toml.
name: whm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch-cpu
  - pip
  - pip:
      - --editable .[test]
