# Builds this checkout. For a GPU, first run, for example: spack change voxfuse +cuda cuda_arch=90
spack:
  specs:
    - voxfuse ^hdf5~mpi
  repos:
    voxfuse: $env/packaging/spack_repo/voxfuse
  develop:
    voxfuse:
      spec: voxfuse@=main
      path: .
  concretizer:
    unify: true
  view: true
