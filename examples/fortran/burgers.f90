!> Burgers' equation in a periodic box, with a trained closure at each step: burgers closure.onnx
program burgers
  use, intrinsic :: iso_fortran_env, only: real64
  use voxfuse
  implicit none

  integer, parameter :: ni = 20, nj = 16, nk = 12, steps = 50
  real(real64), parameter :: dt = 0.1_real64, viscosity = 0.1_real64, strength = 0.2_real64
  real(real64), parameter :: turn = 8*atan(1.0_real64)

  ! One array for each variable, with ghost cells.
  real(real64), target, dimension(0:ni + 1, 0:nj + 1, 0:nk + 1) :: u, v, w
  real(real64), target :: force(ni, nj, nk, 3)
  real(real64) :: change(ni, nj, nk, 3), x, y, z
  type(vf_array) :: velocity(3)
  type(vf_model) :: model
  type(vf_network) :: closure
  character(1024) :: file
  integer :: i, j, k, step

  do k = 1, nk
    z = turn*k/nk
    do j = 1, nj
      y = turn*j/nj
      do i = 1, ni
        x = turn*i/ni
        u(i, j, k) = sin(x)*cos(y)
        v(i, j, k) = -cos(x)*sin(y)*cos(z)
        w(i, j, k) = sin(x + z)/2
      end do
    end do
  end do

  call get_command_argument(1, file)
  call model%load(file)
  velocity = [vf_array(u(1:ni, 1:nj, 1:nk)), vf_array(v(1:ni, 1:nj, 1:nk)), &
              vf_array(w(1:ni, 1:nj, 1:nk))]
  call closure%create(velocity, model, arithmetic="float32")
  call model%free()

  do step = 1, steps
    call closure%run(velocity, [vf_array(force)])
    call wrap(u)
    call wrap(v)
    call wrap(w)
    change = strength*force + reshape([rate(u), rate(v), rate(w)], shape(force))
    u(1:ni, 1:nj, 1:nk) = u(1:ni, 1:nj, 1:nk) + dt*change(:, :, :, 1)
    v(1:ni, 1:nj, 1:nk) = v(1:ni, 1:nj, 1:nk) + dt*change(:, :, :, 2)
    w(1:ni, 1:nj, 1:nk) = w(1:ni, 1:nj, 1:nk) + dt*change(:, :, :, 3)
  end do
  call closure%free()

  print "(a, f10.7, a, f10.7)", "energy ", (energy(u) + energy(v) + energy(w))/3, " probe ", w(3, 5, 7)

contains

  subroutine wrap(q)
    real(real64), intent(inout) :: q(0:, 0:, 0:)
    q([0, ni + 1], 1:nj, 1:nk) = q([ni, 1], 1:nj, 1:nk)
    q(1:ni, [0, nj + 1], 1:nk) = q(1:ni, [nj, 1], 1:nk)
    q(1:ni, 1:nj, [0, nk + 1]) = q(1:ni, 1:nj, [nk, 1])
  end subroutine

  !> Diffusion and advection, by central differences.
  function rate(q)
    real(real64), intent(in) :: q(0:, 0:, 0:)
    real(real64) :: rate(ni, nj, nk), ahead(3), behind(3)
    integer :: i, j, k

    do k = 1, nk
      do j = 1, nj
        do i = 1, ni
          ahead = [q(i + 1, j, k), q(i, j + 1, k), q(i, j, k + 1)]
          behind = [q(i - 1, j, k), q(i, j - 1, k), q(i, j, k - 1)]
          rate(i, j, k) = viscosity*sum(ahead + behind - 2*q(i, j, k)) &
                          - sum([u(i, j, k), v(i, j, k), w(i, j, k)]*(ahead - behind))/2
        end do
      end do
    end do
  end function

  real(real64) function energy(q)
    real(real64), intent(in) :: q(0:, 0:, 0:)
    energy = sum(q(1:ni, 1:nj, 1:nk)**2)/(ni*nj*nk)
  end function

end program
