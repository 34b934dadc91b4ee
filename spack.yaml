# Builds this checkout. For a GPU, first run, for example: spack change voxfuse +cuda cuda_arch=90
spack:
  specs:
    - voxfuse
  packages:
    hdf5:
      prefer: ["~mpi"] # yields to voxfuse+mpi
  repos:
    voxfuse: $env/packaging/spack_repo/voxfuse
  develop:
    voxfuse:
      spec: voxfuse@=main
      path: .
  concretizer:
    unify: true
  view: true
