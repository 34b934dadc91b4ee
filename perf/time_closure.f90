!> Prints the median milliseconds of a model on ghosted fields: time_closure MODEL CHANNELS EDGE
!> It does so for floats, for doubles in float32, and for doubles in float64.
program time_closure
  use, intrinsic :: iso_fortran_env, only: int64, real32, real64
  use voxfuse
  implicit none

  integer, parameter :: runs = 101
  real(real32), allocatable, target :: narrow(:, :, :, :), narrow_out(:, :, :, :)
  real(real64), allocatable, target :: wide(:, :, :, :), wide_out(:, :, :, :)
  real(real64) :: times(runs, 3)
  type(vf_model) :: model
  type(vf_network) :: networks(3)
  type(vf_array) :: inputs(1, 3), outputs(1, 3)
  character(1024) :: word
  integer(int64) :: start, finish, rate
  integer :: channels, n, run, way
  integer, allocatable :: extents(:)

  call get_command_argument(2, word)
  read (word, *) channels
  call get_command_argument(3, word)
  read (word, *) n
  call get_command_argument(1, word)
  call model%load(word)
  allocate (narrow(n, n, n, channels), wide(0:n + 1, 0:n + 1, 0:n + 1, channels))
  call random_number(narrow)
  call random_number(wide)
  inputs(1, 1) = vf_array(narrow)
  inputs(1, 2:) = vf_array(wide(1:n, 1:n, 1:n, :))
  do way = 1, 3
    call networks(way)%create(inputs(:, way), model, arithmetic=merge("float64", "float32", way == 3))
  end do
  allocate (extents, source=networks(1)%output_shape())
  allocate (narrow_out(extents(1), extents(2), extents(3), extents(4)))
  allocate (wide_out(extents(1), extents(2), extents(3), extents(4)))
  outputs(1, 1) = vf_array(narrow_out)
  outputs(1, 2:) = vf_array(wide_out)

  ! In turns, so that a change in the machine's speed meets all three.
  do run = 1, runs
    do way = 1, 3
      call networks(way)%run(inputs(:, way), outputs(:, way))
      call system_clock(start, rate)
      call networks(way)%run(inputs(:, way), outputs(:, way))
      call system_clock(finish)
      times(run, way) = 1e3_real64*real(finish - start, real64)/real(rate, real64)
    end do
  end do
  print *, (median(times(:, way)), way=1, 3)

contains

  real(real64) function median(values)
    real(real64), intent(in) :: values(:)
    integer :: i
    median = minval(values, [(2*count(values <= values(i)) > size(values), i=1, size(values))])
  end function

end program
