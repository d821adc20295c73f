# The hooks use the versions in .venv, so that they agree with CI. `make lint` sets that up.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: layers
        name: layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^src/
        pass_filenames: false
