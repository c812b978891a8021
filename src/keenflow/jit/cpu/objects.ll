; What an entry point needs of Python and NumPy. Every function here is called with the GIL held.

@kf_ndarray = external global i8
@spare = internal global ptr null

declare ptr @kf_PyArray_New(ptr, i32, ptr, i32, ptr, ptr, i32, i32, ptr)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyMem_RawMalloc(i64)
declare void @PyMem_RawFree(ptr)

; An array's elements, or null unless it is an aligned, contiguous array of this element size and
; shape. `layout` is the element size, the rank, then the sizes.
define ptr @kf_elements(ptr %object, ptr %layout) nounwind {
entry:
  %type.at = getelementptr i8, ptr %object, i64 $type
  %type = load ptr, ptr %type.at
  %is.array = icmp eq ptr %type, @kf_ndarray
  br i1 %is.array, label %header, label %refuse
header:
  %fields = getelementptr i8, ptr %object, i64 $head
  %rank.at = getelementptr i8, ptr %fields, i64 8
  %sizes.at = getelementptr i8, ptr %fields, i64 16
  %descr.at = getelementptr i8, ptr %fields, i64 40
  %flags.at = getelementptr i8, ptr %fields, i64 48
  %rank.32 = load i32, ptr %rank.at
  %rank = sext i32 %rank.32 to i64
  %sizes = load ptr, ptr %sizes.at
  %descr = load ptr, ptr %descr.at
  %flags = load i32, ptr %flags.at
  %descr.fields = getelementptr i8, ptr %descr, i64 $head
  %width.at = getelementptr i8, ptr %descr.fields, i64 24
  %width = load i64, ptr %width.at
  %wanted.width = load i64, ptr %layout
  %wanted.rank.at = getelementptr i64, ptr %layout, i64 1
  %wanted.rank = load i64, ptr %wanted.rank.at
  %wanted.sizes = getelementptr i64, ptr %layout, i64 2
  ; NPY_ARRAY_C_CONTIGUOUS and NPY_ARRAY_ALIGNED
  %set = and i32 %flags, 257
  %dense = icmp eq i32 %set, 257
  %same.width = icmp eq i64 %width, %wanted.width
  %same.rank = icmp eq i64 %rank, %wanted.rank
  %same.kind = and i1 %same.width, %same.rank
  %fits = and i1 %dense, %same.kind
  br i1 %fits, label %next, label %refuse
next:
  %axis = phi i64 [0, %header], [%axis.next, %compare]
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %compare, label %accept
compare:
  %size.at = getelementptr i64, ptr %sizes, i64 %axis
  %wanted.at = getelementptr i64, ptr %wanted.sizes, i64 %axis
  %size = load i64, ptr %size.at
  %wanted = load i64, ptr %wanted.at
  %axis.next = add i64 %axis, 1
  %same.size = icmp eq i64 %size, %wanted
  br i1 %same.size, label %next, label %refuse
accept:
  %elements = load ptr, ptr %fields
  ret ptr %elements
refuse:
  ret ptr null
}

; Puts a new array into a tuple, and returns its elements or null. `layout` is NumPy's number for
; the dtype, the rank, then the sizes.
define ptr @kf_result(ptr %tuple, i64 %index, ptr %layout) nounwind {
entry:
  %rank.at = getelementptr i64, ptr %layout, i64 1
  %sizes = getelementptr i64, ptr %layout, i64 2
  %number.64 = load i64, ptr %layout
  %rank.64 = load i64, ptr %rank.at
  %number = trunc i64 %number.64 to i32
  %rank = trunc i64 %rank.64 to i32
  %array = call ptr @kf_PyArray_New(ptr @kf_ndarray, i32 %rank, ptr %sizes, i32 %number, ptr null, ptr null, i32 0, i32 0, ptr null)
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %refuse, label %keep
keep:
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %index, ptr %array)
  %elements.at = getelementptr i8, ptr %array, i64 $head
  %elements = load ptr, ptr %elements.at
  ret ptr %elements
refuse:
  ret ptr null
}

; A block with room for `size` bytes from its second cache line on, or null. It starts with its
; capacity. One block is kept between calls, so that its pages stay mapped and cached.
define ptr @kf_take_arena(i64 %size) nounwind {
entry:
  %spare = load ptr, ptr @spare
  store ptr null, ptr @spare
  %none = icmp eq ptr %spare, null
  br i1 %none, label %allocate, label %measure
measure:
  %capacity = load i64, ptr %spare
  %enough = icmp sge i64 %capacity, %size
  br i1 %enough, label %reuse, label %allocate
reuse:
  ret ptr %spare
allocate:
  call void @PyMem_RawFree(ptr %spare)
  %padded = add i64 %size, 128
  %block = call ptr @PyMem_RawMalloc(i64 %padded)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %label
label:
  store i64 %size, ptr %block
  br label %done
done:
  ret ptr %block
}

define void @kf_return_arena(ptr %block) nounwind {
entry:
  %capacity = load i64, ptr %block
  %modest = icmp sle i64 %capacity, $largest_spare
  %spare = load ptr, ptr @spare
  %kept = select i1 %modest, ptr %block, ptr %spare
  %dropped = select i1 %modest, ptr %spare, ptr %block
  store ptr %kept, ptr @spare
  call void @PyMem_RawFree(ptr %dropped)
  ret void
}
