! The body of both constructors: the address of x's first element, and of the next along each axis.
type(c_ptr) :: at(0:max_rank)
integer(c_int64_t) :: i(max_rank), j(max_rank)

at = c_null_ptr
i(:rank(x)) = lbound(x, kind=c_int64_t)
j(:rank(x)) = min(i(:rank(x)) + 1, ubound(x, kind=c_int64_t))
if (size(x, kind=c_int64_t) > 0) then
  select rank (x)
  rank (0)
    at(0) = c_loc(x)
  rank (1)
    at(:1) = [c_loc(x(i(1))), c_loc(x(j(1)))]
  rank (2)
    at(:2) = [c_loc(x(i(1), i(2))), c_loc(x(j(1), i(2))), c_loc(x(i(1), j(2)))]
  rank (3)
    at(:3) = [c_loc(x(i(1), i(2), i(3))), c_loc(x(j(1), i(2), i(3))), &
              c_loc(x(i(1), j(2), i(3))), c_loc(x(i(1), i(2), j(3)))]
  rank (4)
    at(:4) = [c_loc(x(i(1), i(2), i(3), i(4))), c_loc(x(j(1), i(2), i(3), i(4))), &
              c_loc(x(i(1), j(2), i(3), i(4))), c_loc(x(i(1), i(2), j(3), i(4))), &
              c_loc(x(i(1), i(2), i(3), j(4)))]
  rank (5)
    at(:5) = [c_loc(x(i(1), i(2), i(3), i(4), i(5))), c_loc(x(j(1), i(2), i(3), i(4), i(5))), &
              c_loc(x(i(1), j(2), i(3), i(4), i(5))), c_loc(x(i(1), i(2), j(3), i(4), i(5))), &
              c_loc(x(i(1), i(2), i(3), j(4), i(5))), c_loc(x(i(1), i(2), i(3), i(4), j(5)))]
  rank default
    error stop "voxfuse: an array may have at most five axes"
  end select
end if
array = array_at(at, shape(x, c_int64_t), storage_size(x)/8, name, axes, on_device)
