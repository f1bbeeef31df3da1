# conda supplies Python and a CPU build of torch. All other dependencies come from pyproject.toml.
name: whm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch-cpu>=2.6,<3  # within pyproject.toml's bounds, or pip would replace it
  - pip
  - pip:
      - --editable .[test]
