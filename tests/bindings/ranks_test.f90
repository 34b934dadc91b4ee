!> Uneven blocks along j, with ghost cells, give what one rank gets for the whole periodic volume.
program ranks_test
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi_f08
  use voxfuse
  implicit none

  integer, parameter :: ni = 9, nj = 11, nk = 6
  character(*), parameter :: layer = '{"op": "conv3d", "padding": 1, "padding_mode": "circular", ' &
                             //'"tail": [{"op": "instance_norm"}]}'
  real(real64), target :: whole(ni, nj, nk, 2), expected(ni, nj, nk, 3), weight(3, 3, 3, 2, 3)
  real(real64), allocatable, target :: u(:, :, :), v(:, :, :), y(:, :, :, :)
  type(vf_array) :: fields(2)
  type(vf_network) :: plan
  integer :: i, rank, ranks, first, last, stat

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  whole = reshape([(sin(real(i, real64)**2), i=1, size(whole))], shape(whole))
  weight = reshape([(cos(real(i, real64)**2), i=1, size(weight))], shape(weight))
  call plan%create([vf_array(whole, "input"), vf_array(weight, "weight")], layer=layer)
  call plan%run([vf_array(whole)], [vf_array(expected)])

  first = nj*rank/ranks + 1
  last = nj*(rank + 1)/ranks
  allocate (u(0:ni + 1, first - 1:last + 1, 0:nk + 1), source=huge(1.0_real64))
  allocate (v(ni, first:last, nk), y(ni, first:last, nk, 3))
  u(1:ni, first:last, 1:nk) = whole(:, first:last, :, 1)
  v(:, :, :) = whole(:, first:last, :, 2)
  fields = [vf_array(u(1:ni, first:last, 1:nk), "input"), vf_array(v, "input")]
  call plan%create([fields, vf_array(weight, "weight")], layer=layer, arithmetic="float32", &
                   comm=MPI_COMM_WORLD%mpi_val, volume=[ni, nj, nk], first=[1, first, 1])
  if (any(plan%output_shape() /= [shape(y), 1])) error stop "the block's shape is wrong"
  call plan%run(fields, [vf_array(y)])
  if (.not. maxval(abs(y - expected(:, first:last, :, :))) < 1e-5_real64) error stop "the values differ"
  weight = -weight
  call plan%set_weights([vf_array(weight, "weight")])
  call plan%run(fields, [vf_array(y)])
  if (.not. maxval(abs(y + expected(:, first:last, :, :))) < 1e-5_real64) error stop "the weights are stale"

  ! All hear of one rank's mistake, also of one that its arrays alone show.
  call plan%run(fields(:merge(1, 2, rank == 1)), [vf_array(y)], stat)
  call expect_shared_refusal()
  call plan%run(fields, [vf_array(y, axes=merge("whdx", "whdc", rank == 1))], stat)
  call expect_shared_refusal()
  call plan%create([fields, vf_array(weight, merge("wieght", "weight", rank == 1))], layer=layer, &
                   comm=MPI_COMM_WORLD%mpi_val, volume=[ni, nj, nk], first=[1, first, 1], stat=stat)
  call expect_shared_refusal()
  call MPI_Finalize()

contains

  subroutine expect_shared_refusal()
    if (stat /= vf_invalid) error stop "a rank has no error"
    if (index(vf_error_message(), "on rank 1") == 0) error stop "the error names no rank"
  end subroutine

end program
