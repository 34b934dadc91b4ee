!> voxfuse for Fortran 2018.
!>
!> The axes are PyTorch's in reverse: u(i, j, k, variable) is (w, h, d, c), so both languages lay
!> out the same memory. A failure stops the program with its cause, unless `stat` is given.
module voxfuse
  use, intrinsic :: iso_c_binding
  use voxfuse_c
  implicit none
  private
  public :: vf_array, vf_model, vf_network, vf_error_message

  integer, parameter, public :: vf_ok = 0, vf_invalid = 1, vf_out_of_memory = 2, vf_failed = 3

  integer, parameter :: longest_name = 255

  !> Points to an array or a section, which must be a `target`. In a list, those of one name are the
  !> channels of one tensor.
  type :: vf_array
    private
    type(c_array) :: c
    character(longest_name + 1, c_char) :: name = c_null_char
    character(max_rank + 2, c_char) :: axes = c_null_char
  end type

  interface vf_array
    module procedure of_float32, of_float64
  end interface

  type :: vf_model
    private
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure :: load => model_load
    procedure :: parse => model_parse
    procedure :: free => model_free
  end type

  type :: vf_network
    private
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure :: create => network_create
    procedure :: run => network_run
    procedure :: wait => network_wait
    procedure :: set_weights => network_set_weights
    procedure :: output_shape => network_output_shape
    procedure :: describe => network_describe
    procedure :: free => network_free
  end type

contains

  ! As a pointer, x makes the compiler refuse a temporary, whose address would not last.
  function of_float32(x, name, axes, on_device) result(array)
    real(c_float), pointer, intent(in) :: x(..)
    character(*), optional, intent(in) :: name, axes
    logical, optional, intent(in) :: on_device
    type(vf_array) :: array
    include "addresses.inc"
  end function

  function of_float64(x, name, axes, on_device) result(array)
    real(c_double), pointer, intent(in) :: x(..)
    character(*), optional, intent(in) :: name, axes
    logical, optional, intent(in) :: on_device
    type(vf_array) :: array
    include "addresses.inc"
  end function

  function array_at(at, extents, bytes, name, axes, on_device) result(array)
    type(c_ptr), intent(in) :: at(0:)
    integer(c_int64_t), intent(in) :: extents(:)
    integer, intent(in) :: bytes
    character(*), optional, intent(in) :: name, axes
    logical, optional, intent(in) :: on_device
    type(vf_array) :: array
    integer(c_intptr_t) :: distance
    integer :: axis, count

    array%c%data = at(0)
    array%c%type = merge(float64, float32, bytes == 8)
    array%c%rank = size(extents)
    do axis = 1, size(extents)
      distance = transfer(at(axis), distance) - transfer(at(0), distance)
      if (mod(distance, int(bytes, c_intptr_t)) /= 0) &
        error stop "voxfuse: the elements of an array must lie a whole number of elements apart"
      array%c%shape(size(extents) + 1 - axis) = extents(axis)
      array%c%strides(size(extents) + 1 - axis) = distance/bytes
    end do
    if (present(name)) call set_name(array, name)
    if (present(axes)) then
      count = min(len_trim(axes), max_rank + 1)
      do axis = 1, count
        array%axes(axis:axis + 1) = axes(count + 1 - axis:count + 1 - axis)//c_null_char
      end do
    end if
    if (present(on_device)) array%c%on_device = merge(1, 0, on_device)
  end function

  subroutine set_name(array, name)
    type(vf_array), intent(inout) :: array
    character(*), intent(in) :: name

    if (len_trim(name) > longest_name) error stop "voxfuse: a name may have at most 255 letters"
    array%name = trim(name)//c_null_char
  end subroutine

  !> It lasts as long as the caller's `arrays`.
  function to_c(arrays) result(list)
    type(vf_array), target, intent(in) :: arrays(:)
    type(c_array) :: list(size(arrays))
    integer :: i

    do i = 1, size(arrays)
      list(i) = arrays(i)%c
      list(i)%name = c_loc(arrays(i)%name(1:1))
      list(i)%axes = c_loc(arrays(i)%axes(1:1))
    end do
  end function

  !> Of the last call that failed on this thread.
  function vf_error_message() result(text)
    character(:), allocatable :: text
    text = from_c(voxfuse_error_message())
  end function

  subroutine check(status, stat)
    integer(c_int), intent(in) :: status
    integer, optional, intent(out) :: stat
    character(:), allocatable :: message

    if (present(stat)) then
      stat = status
    else if (status /= vf_ok) then
      message = "voxfuse: "//vf_error_message()
      error stop message
    end if
  end subroutine

  subroutine model_load(model, file, stat)
    class(vf_model), intent(inout) :: model
    character(*), intent(in) :: file
    integer, optional, intent(out) :: stat

    call model%free()
    call check(voxfuse_model_load(trim(file)//c_null_char, model%handle), stat)
  end subroutine

  !> From the bytes of an ONNX file, as one rank may have broadcast them.
  subroutine model_parse(model, bytes, stat)
    class(vf_model), intent(inout) :: model
    integer(c_int8_t), intent(in) :: bytes(:)
    integer, optional, intent(out) :: stat

    call model%free()
    call check(voxfuse_model_parse(bytes, size(bytes, kind=c_size_t), model%handle), stat)
  end subroutine

  subroutine model_free(model)
    class(vf_model), intent(inout) :: model
    call voxfuse_model_free(model%handle)
    model%handle = c_null_ptr
  end subroutine

  !> From a `model` and its inputs, or from a `layer` and all its arrays. With a communicator,
  !> `volume` has the extents of all blocks, and `first` the indices of this one's first cell, from 1.
  subroutine network_create(network, arrays, model, layer, arithmetic, math, stream, comm, volume, &
                            first, stat, shares_weights_with, gradients_of)
    class(vf_network), intent(inout) :: network
    type(vf_array), target, intent(in) :: arrays(:)
    type(vf_model), optional, intent(in) :: model
    character(*), optional, intent(in) :: layer, arithmetic, math
    type(c_ptr), optional, intent(in) :: stream
    integer, optional, intent(in) :: comm, volume(3), first(3)
    integer, optional, intent(out) :: stat
    type(vf_network), optional, intent(in) :: shares_weights_with
    character(*), optional, intent(in) :: gradients_of(:)
    character(:, c_char), allocatable, target :: c_arithmetic, c_math
    type(vf_array), allocatable, target :: named(:)
    type(c_ptr), allocatable, target :: c_names(:)
    integer :: i
    type(c_options) :: options
    integer(c_int) :: status

    if (present(model) .eqv. present(layer)) error stop "voxfuse: create takes a model or a layer"
    if (present(arithmetic)) then
      c_arithmetic = trim(arithmetic)//c_null_char
      options%arithmetic = c_loc(c_arithmetic)
    end if
    if (present(math)) then
      c_math = trim(math)//c_null_char
      options%math = c_loc(c_math)
    end if
    if (present(stream)) options%stream = stream
    if (present(comm) .or. present(volume) .or. present(first)) then
      if (.not. (present(comm) .and. present(volume) .and. present(first))) &
        error stop "voxfuse: create takes comm, volume and first together"
      options%on_ranks = 1
      options%communicator = comm
      options%volume = volume(3:1:-1)
      options%start = first(3:1:-1) - 1
    end if
    if (present(gradients_of)) then
      if (size(gradients_of) == 0) error stop "voxfuse: gradients_of has no name"
      allocate (named(size(gradients_of)), c_names(size(gradients_of)))
      do i = 1, size(gradients_of)
        call set_name(named(i), gradients_of(i))
        c_names(i) = c_loc(named(i)%name(1:1))
      end do
      options%gradients_of = c_loc(c_names)
      options%gradient_count = size(c_names)
    end if
    call network%free()
    if (present(shares_weights_with)) options%shares_weights_with = shares_weights_with%handle
    if (present(model)) then
      status = voxfuse_network_create(model%handle, to_c(arrays), size(arrays), options, network%handle)
    else
      status = voxfuse_plan_create(layer//c_null_char, to_c(arrays), size(arrays), options, network%handle)
    end if
    call check(status, stat)
  end subroutine

  subroutine network_run(network, inputs, outputs, stat)
    class(vf_network), intent(in) :: network
    type(vf_array), target, intent(in) :: inputs(:), outputs(:)
    integer, optional, intent(out) :: stat

    call check(voxfuse_network_run(network%handle, to_c(inputs), size(inputs), to_c(outputs), &
                                   size(outputs)), stat)
  end subroutine

  subroutine network_wait(network, stat)
    class(vf_network), intent(in) :: network
    integer, optional, intent(out) :: stat
    call check(voxfuse_network_wait(network%handle), stat)
  end subroutine

  subroutine network_set_weights(network, weights, stat)
    class(vf_network), intent(in) :: network
    type(vf_array), target, intent(in) :: weights(:)
    integer, optional, intent(out) :: stat
    call check(voxfuse_network_set_weights(network%handle, to_c(weights), size(weights)), stat)
  end subroutine

  !> As (w, h, d, c, n).
  function network_output_shape(network, name) result(extents)
    class(vf_network), intent(in) :: network
    character(*), optional, intent(in) :: name
    integer, allocatable :: extents(:)
    character(:), allocatable :: c_name
    integer(c_int64_t) :: found(max_rank)
    integer(c_int) :: count

    c_name = c_null_char
    if (present(name)) c_name = trim(name)//c_null_char
    call check(voxfuse_network_output_shape(network%handle, c_name, count, found))
    extents = int(found(count:1:-1))
  end function

  function network_describe(network) result(text)
    class(vf_network), intent(in) :: network
    character(:), allocatable :: text
    type(c_ptr) :: lines

    call check(voxfuse_network_describe(network%handle, lines))
    text = from_c(lines)
  end function

  subroutine network_free(network)
    class(vf_network), intent(inout) :: network
    call voxfuse_network_free(network%handle)
    network%handle = c_null_ptr
  end subroutine

end module
