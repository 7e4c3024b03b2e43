- id: devport-lint
  name: devport lint
  description: Report what would fail without a GPU.
  entry: devport lint
  language: python
  files: \.(py|ipynb|ya?ml|json|toml|sh|bash|sbatch|slurm)$|(requirements?|constraints).*\.(txt|in)$|setup\.cfg$
  require_serial: true
- id: devport-fix
  name: devport fix
  description: Port code that assumes an NVIDIA GPU.
  entry: devport fix
  language: python
  files: \.(py|ipynb)$
  require_serial: true
