!> The order of the axes, with unequal extents and a kernel whose taps all differ.
program fortran_test
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use voxfuse
  implicit none

  integer, parameter :: ni = 9, nj = 7, nk = 6
  character(*), parameter :: layer = '{"op": "conv3d"}'
  real(real64), target :: u(-1:ni + 2, -1:nj + 2, -1:nk + 2), v(2*ni, nj, nk), both(2, nk, nj, ni)
  real(real64), target :: weight(4, 3, 2, 2, 3), y(ni - 3, nj - 2, nk - 1, 3)
  real(real64), target :: d_y(ni - 3, nj - 2, nk - 1, 3), d_input(ni, nj, nk, 2), d_weight(4, 3, 2, 2, 3)
  real(real32), target :: narrow(0:ni - 2, nj - 2, nk - 1, 3)
  type(vf_array) :: fields(2)
  type(vf_network) :: plan, adjoint
  type(vf_model) :: model
  integer :: i, j, k, stat

  call random_number(u)
  call random_number(v)
  call random_number(weight)
  fields = [vf_array(u(1:ni, 1:nj, 1:nk), "input"), vf_array(v(::2, :, :), "input")]
  call plan%create([fields, vf_array(weight, "weight")], layer=layer)
  call expect(all(plan%output_shape() == [shape(y), 1]), "the output's shape")
  call plan%run(fields, [vf_array(y)])
  call expect(maxval(abs(y - by_loops())) < 1e-13_real64, "sections as channels")

  narrow = -1
  call plan%run(fields, [vf_array(narrow(1:ni - 3, :, :, :))])
  call expect(maxval(abs(narrow(1:ni - 3, :, :, :) - y)) < 2e-6_real64, "an output of another type")
  call expect(all(narrow([0, ni - 2], :, :, :) < 0), "its ghost cells")

  do concurrent(i=1:ni, j=1:nj, k=1:nk)
    both(:, k, j, i) = [u(i, j, k), v(2*i - 1, j, k)]
  end do
  call random_number(weight)
  call plan%set_weights([vf_array(weight, "weight")])
  call plan%run([vf_array(both, axes="cdhw")], [vf_array(y)])
  call expect(maxval(abs(y - by_loops())) < 1e-13_real64, "named axes and new weights")
  call expect(index(plan%describe(), 'weight "weight": (3, 2, 2, 3, 4)') > 0, "describe")

  ! The layer is linear in each, so each one's product with its gradient is that of y with its own.
  call random_number(d_y)
  call adjoint%create([fields, vf_array(weight, "weight")], layer=layer, gradients_of=["input ", "weight"])
  call adjoint%run([fields, vf_array(d_y, "output.grad")], &
                   [vf_array(d_input, "input.grad"), vf_array(d_weight, "weight.grad")])
  call expect(abs(sum(d_weight*weight)/sum(d_y*y) - 1) < 1e-13_real64, "the weight's gradient")
  call expect(abs((sum(d_input(:, :, :, 1)*u(1:ni, 1:nj, 1:nk)) + sum(d_input(:, :, :, 2)*v(::2, :, :))) &
                  /sum(d_y*y) - 1) < 1e-13_real64, "the input's gradient")
  call adjoint%create([fields, vf_array(weight, "weight")], layer=layer, gradients_of=["bias"], stat=stat)
  call expect_refusal('"bias" is unknown')

  call plan%run([vf_array(both)], [vf_array(y)], stat)
  call expect_refusal("(9, 7, 6, 2)")
  call plan%run(fields, [vf_array(y(ni - 3:1:-1, :, :, :))], stat)
  call expect_refusal("negative")
  call plan%free()
  call plan%run(fields, [vf_array(y)], stat)
  call expect_refusal("network: is null")
  call model%load("absent.onnx   ", stat)
  call expect_refusal("absent.onnx:")

contains

  function by_loops() result(sums)
    real(real64) :: sums(ni - 3, nj - 2, nk - 1, 3)
    integer :: i, j, k, c

    do concurrent(i=1:ni - 3, j=1:nj - 2, k=1:nk - 1, c=1:3)
      sums(i, j, k, c) = sum(weight(:, :, :, 1, c)*u(i:i + 3, j:j + 2, k:k + 1)) &
                         + sum(weight(:, :, :, 2, c)*v(2*i - 1:2*i + 5:2, j:j + 2, k:k + 1))
    end do
  end function

  subroutine expect_refusal(words)
    character(*), intent(in) :: words
    call expect(stat == vf_invalid, "a refusal")
    call expect(index(vf_error_message(), words) > 0, words)
  end subroutine

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what

    if (holds) return
    print *, "FAILED: ", what, "; the last error is ", vf_error_message()
    error stop 1
  end subroutine

end program
