; The way from Python into a model: one built-in function for all models.
;
; `launch(plan, inputs)` checks a dict of arrays against a plan, makes the outputs, and runs the
; entry point without the GIL. It returns the list of outputs, or else a number: $UNFIT, $BUSY,
; $FORKED, or that of a failed requirement's message. It raises what a signal handler raised.
;
; `launch(plan, inputs, offer)` takes None too, or a tuple with an array or None for each output.
; If all these arrays are what the plan would make, they are used instead. The caller has checked
; that they may be written.
;
; `Plan` in `shim.py` writes the table that this reads.

%Object = type { [$BYTES_BEFORE_TYPE x i8], ptr } ; A PyObject, which ends with its type.
; A numpy array: the object, data, rank, shape, strides, base, dtype and flags.
%Array = type { %Object, ptr, i32, ptr, ptr, ptr, ptr, i32 }
; An input or an output: its key, dtype, rank and shape, its place among the frame's buffers, and
; the bytes of an output that is made here.
%Slot = type { ptr, ptr, i64, ptr, i64, i64 }
; The entry point, the pool's run or null, threads, lock, the counts of inputs and of outputs.
; Then the count of the frame's buffers, and null or a table of them, which has a session's state.
%Header = type { ptr, ptr, i64, ptr, i64, i64, i64, ptr }
; The header, the first words of the frame, and a slot for each input and then each output.
%Plan = type { %Header, [$FRAME_BUFFERS x i64], [0 x %Slot] }

@name = internal constant [7 x i8] c"launch\00"
%PyMethodDef = type { ptr, ptr, i32, ptr }
@method = global %PyMethodDef { ptr @name, ptr @launch, i32 $METH_FASTCALL, ptr null }

define internal ptr @launch(ptr %self, ptr %arguments, i64 %argument_count) nounwind {
start:
  %plan_object = load ptr, ptr %arguments
  %second = getelementptr ptr, ptr %arguments, i64 1
  %inputs = load ptr, ptr %second
  %plan = call ptr @PyBytes_AsString(ptr %plan_object)
  %header = load %Header, ptr %plan
  %input_count = extractvalue %Header %header, 4
  %output_count = extractvalue %Header %header, 5
  %slots = getelementptr %Plan, ptr %plan, i64 0, i32 2
  %output_slots = getelementptr %Slot, ptr %slots, i64 %input_count
  %offer = call ptr @accepted_offer(
    ptr %arguments, i64 %argument_count, ptr %output_slots, i64 %output_count)
  %count = add i64 %input_count, %output_count
  %buffer_count = extractvalue %Header %header, 6
  %frame_words = add i64 %buffer_count, $FRAME_BUFFERS
  %frame = alloca i64, i64 %frame_words
  %arrays = alloca ptr, i64 %count
  %buffers = getelementptr ptr, ptr %frame, i64 $FRAME_BUFFERS
  %state = extractvalue %Header %header, 7
  %is_stateless = icmp eq ptr %state, null
  br i1 %is_stateless, label %inspect, label %place_state
place_state:
  %buffer_bytes = mul i64 %buffer_count, 8
  call ptr @memcpy(ptr %buffers, ptr %state, i64 %buffer_bytes)
  br label %inspect
inspect:
  %type_field = getelementptr %Object, ptr %inputs, i64 0, i32 1
  %type = load ptr, ptr %type_field
  %is_dict = icmp eq ptr %type, @dict
  br i1 %is_dict, label %measure, label %decline
measure:
  %given = call i64 @PyDict_Size(ptr %inputs)
  %is_complete = icmp eq i64 %given, %input_count
  br i1 %is_complete, label %collecting, label %decline
decline:
  %unfit = call ptr @PyLong_FromLongLong(i64 $UNFIT)
  ret ptr %unfit

; Own a reference to every array, since another thread may change the dict during the run.
collecting:
  %held = phi i64 [0, %measure], [%more_held, %hold]
  %slot = getelementptr %Slot, ptr %slots, i64 %held
  %has_all = icmp eq i64 %held, %count
  br i1 %has_all, label %lock, label %collect
collect:
  %is_input = icmp ult i64 %held, %input_count
  br i1 %is_input, label %find, label %make
find:
  %input = call ptr @find_input(ptr %slot, ptr %inputs)
  %is_unfit = icmp eq ptr %input, null
  br i1 %is_unfit, label %fail, label %hold
make:
  %output_number = sub i64 %held, %input_count
  %output = call ptr @take_output(ptr %slot, ptr %offer, i64 %output_number)
  %has_raised = icmp eq ptr %output, null
  br i1 %has_raised, label %finish, label %hold
hold:
  %array = phi ptr [%input, %find], [%output, %make]
  %array_place = getelementptr ptr, ptr %arrays, i64 %held
  store ptr %array, ptr %array_place
  %data_field = getelementptr %Array, ptr %array, i64 0, i32 1
  %data = load ptr, ptr %data_field
  %number_field = getelementptr %Slot, ptr %slot, i64 0, i32 4
  %buffer_number = load i64, ptr %number_field
  %buffer = getelementptr ptr, ptr %buffers, i64 %buffer_number
  store ptr %data, ptr %buffer
  %more_held = add i64 %held, 1
  br label %collecting

lock:
  %lock_word = extractvalue %Header %header, 3
  %was_locked = atomicrmw xchg ptr %lock_word, i64 1 acquire
  %is_ours = icmp eq i64 %was_locked, 0
  br i1 %is_ours, label %run, label %busy
run:
  %error = call i64 @run_unlocked(ptr %plan, ptr %frame)
  store atomic i64 0, ptr %lock_word release, align 8
  switch i64 %error, label %fail [
    i64 0, label %succeed
    i64 $RAISED, label %finish
  ]
busy:
  br label %fail
fail:
  %reason = phi i64 [$UNFIT, %find], [$BUSY, %busy], [%error, %run]
  %number = call ptr @PyLong_FromLongLong(i64 %reason)
  br label %finish
succeed:
  %outputs = getelementptr ptr, ptr %arrays, i64 %input_count
  %list = call ptr @new_list(ptr %outputs, i64 %output_count)
  br label %finish

finish:
  %result = phi ptr [null, %make], [null, %run], [%number, %fail], [%list, %succeed]
  br label %releasing
releasing:
  %released = phi i64 [0, %finish], [%more_released, %release]
  %is_done = icmp eq i64 %released, %held
  br i1 %is_done, label %done, label %release
release:
  %held_place = getelementptr ptr, ptr %arrays, i64 %released
  %held_array = load ptr, ptr %held_place
  call void @Py_DecRef(ptr %held_array)
  %more_released = add i64 %released, 1
  br label %releasing
done:
  ret ptr %result
}

; A new reference to the input, or null if it is missing or not exactly what the slot says.
define internal ptr @find_input(ptr %slot, ptr %inputs) nounwind {
start:
  %wanted = load %Slot, ptr %slot
  %name = extractvalue %Slot %wanted, 0
  %array = call ptr @PyDict_GetItem(ptr %inputs, ptr %name)
  %is_missing = icmp eq ptr %array, null
  br i1 %is_missing, label %unfit, label %check
check:
  %fits = call i1 @fits_slot(ptr %slot, ptr %array)
  br i1 %fits, label %found, label %unfit
found:
  call void @Py_IncRef(ptr %array)
  ret ptr %array
unfit:
  ret ptr null
}

; The call's offer, or None if it has none or one of its arrays does not fit.
define internal ptr @accepted_offer(ptr %arguments, i64 %argument_count, ptr %slots, i64 %count)
    nounwind {
start:
  %has_third = icmp ugt i64 %argument_count, 2
  br i1 %has_third, label %read, label %decline
read:
  %third = getelementptr ptr, ptr %arguments, i64 2
  %offer = load ptr, ptr %third
  %is_none = icmp eq ptr %offer, @None
  br i1 %is_none, label %decline, label %checking
checking:
  %number = phi i64 [0, %read], [%next, %look], [%next, %check]
  %next = add i64 %number, 1
  %has_all = icmp eq i64 %number, %count
  br i1 %has_all, label %accept, label %look
look:
  %array = call ptr @PyTuple_GetItem(ptr %offer, i64 %number)
  %is_left_out = icmp eq ptr %array, @None
  br i1 %is_left_out, label %checking, label %check
check:
  %slot = getelementptr %Slot, ptr %slots, i64 %number
  %fits = call i1 @fits_slot(ptr %slot, ptr %array)
  br i1 %fits, label %checking, label %decline
accept:
  ret ptr %offer
decline:
  ret ptr @None
}

; Whether an object is a contiguous and aligned numpy array, of the slot's shape and dtype.
define internal i1 @fits_slot(ptr %slot, ptr %array) nounwind {
start:
  %wanted = load %Slot, ptr %slot
  %type_field = getelementptr %Object, ptr %array, i64 0, i32 1
  %type = load ptr, ptr %type_field
  %descent = call i32 @PyType_IsSubtype(ptr %type, ptr @ndarray)
  %is_array = icmp ne i32 %descent, 0
  br i1 %is_array, label %check_layout, label %unfit
check_layout:
  %rank_field = getelementptr %Array, ptr %array, i64 0, i32 2
  %short_rank = load i32, ptr %rank_field
  %rank = zext i32 %short_rank to i64
  %wanted_rank = extractvalue %Slot %wanted, 2
  %has_rank = icmp eq i64 %rank, %wanted_rank
  %flags_field = getelementptr %Array, ptr %array, i64 0, i32 7
  %flags = load i32, ptr %flags_field
  %layout = and i32 %flags, $CONTIGUOUS_AND_ALIGNED
  %is_plain = icmp eq i32 %layout, $CONTIGUOUS_AND_ALIGNED
  %has_layout = and i1 %has_rank, %is_plain
  br i1 %has_layout, label %check_elements, label %unfit
check_elements:
  %shape_field = getelementptr %Array, ptr %array, i64 0, i32 3
  %shape = load ptr, ptr %shape_field
  %wanted_shape = extractvalue %Slot %wanted, 3
  %shape_bytes = mul i64 %rank, 8
  %order = call i32 @memcmp(ptr %shape, ptr %wanted_shape, i64 %shape_bytes)
  %has_shape = icmp eq i32 %order, 0
  %dtype_field = getelementptr %Array, ptr %array, i64 0, i32 6
  %dtype = load ptr, ptr %dtype_field
  %wanted_dtype = extractvalue %Slot %wanted, 1
  %equivalence = call i8 @PyArray_EquivTypes(ptr %dtype, ptr %wanted_dtype)
  %has_dtype = icmp ne i8 %equivalence, 0
  %fits = and i1 %has_shape, %has_dtype
  ret i1 %fits
unfit:
  ret i1 false
}

; A new reference to the array that an accepted offer has for an output, or else to a new array.
define internal ptr @take_output(ptr %slot, ptr %offer, i64 %number) nounwind {
start:
  %is_none = icmp eq ptr %offer, @None
  br i1 %is_none, label %make, label %look
look:
  %array = call ptr @PyTuple_GetItem(ptr %offer, i64 %number)
  %is_left_out = icmp eq ptr %array, @None
  br i1 %is_left_out, label %make, label %take
take:
  call void @Py_IncRef(ptr %array)
  ret ptr %array
make:
  %made = call ptr @new_output(ptr %slot)
  ret ptr %made
}

; numpy aligns its own memory to 16 bytes, and JAX and TensorFlow share only what is aligned to 64.
; So a small output lies in a bytearray with room to spare.
define internal ptr @new_output(ptr %slot) nounwind {
  %wanted = load %Slot, ptr %slot
  %maker = extractvalue %Slot %wanted, 0
  %is_plain = icmp eq ptr %maker, @None
  br i1 %is_plain, label %allocate, label %by_maker
by_maker:
  %made = call ptr @PyObject_CallNoArgs(ptr %maker)
  ret ptr %made
allocate:
  %bytes = extractvalue %Slot %wanted, 5
  %room = add i64 %bytes, $ALIGNMENT
  %block = call ptr @PyByteArray_FromStringAndSize(ptr null, i64 %room)
  %has_no_block = icmp eq ptr %block, null
  br i1 %has_no_block, label %raised, label %wrap
wrap:
  %start = call ptr @PyByteArray_AsString(ptr %block)
  %address = ptrtoint ptr %start to i64
  %excess = urem i64 %address, $ALIGNMENT
  %gap = sub i64 $ALIGNMENT, %excess
  %data = getelementptr i8, ptr %start, i64 %gap
  %dtype = extractvalue %Slot %wanted, 1
  %rank = extractvalue %Slot %wanted, 2
  %short_rank = trunc i64 %rank to i32
  %shape = extractvalue %Slot %wanted, 3
  call void @Py_IncRef(ptr %dtype) ; numpy takes this reference, and then that of the block.
  %array = call ptr @PyArray_NewFromDescr(
    ptr @ndarray, ptr %dtype, i32 %short_rank, ptr %shape, ptr null, ptr %data, i32 $WRITABLE,
    ptr null)
  %has_no_array = icmp eq ptr %array, null
  br i1 %has_no_array, label %free, label %own
own:
  call i32 @PyArray_SetBaseObject(ptr %array, ptr %block)
  ret ptr %array
free:
  call void @Py_DecRef(ptr %block)
  br label %raised
raised:
  ret ptr null
}

; Complete the frame, run the entry point without the GIL, and return the frame's error word.
define internal i64 @run_unlocked(ptr %plan, ptr %frame) nounwind {
  %caller = alloca %Caller
  store %Caller zeroinitializer, ptr %caller
  %header = load %Header, ptr %plan
  %entry = extractvalue %Header %header, 0
  %pool = extractvalue %Header %header, 1
  %threads = extractvalue %Header %header, 2
  %fixed_field = getelementptr %Plan, ptr %plan, i64 0, i32 1
  %fixed = load [$FRAME_BUFFERS x i64], ptr %fixed_field
  store [$FRAME_BUFFERS x i64] %fixed, ptr %frame
  %poll_field = getelementptr i64, ptr %frame, i64 $FRAME_POLL
  store ptr @poll_signals, ptr %poll_field
  %caller_field = getelementptr i64, ptr %frame, i64 $FRAME_CALLER
  store ptr %caller, ptr %caller_field
  call void @leave_python(ptr %caller)
  %is_alone = icmp eq ptr %pool, null
  br i1 %is_alone, label %alone, label %together
alone:
  call void %entry(ptr %frame, i64 0, i64 1)
  br label %done
together:
  call void %pool(ptr %entry, ptr %frame, i64 %threads)
  br label %done
done:
  call void @return_to_python(ptr %caller)
  %error_field = getelementptr i64, ptr %frame, i64 $FRAME_ERROR
  %error = load i64, ptr %error_field
  ret i64 %error
}

define internal ptr @new_list(ptr %items, i64 %count) nounwind {
start:
  %list = call ptr @PyList_New(i64 %count)
  %has_raised = icmp eq ptr %list, null
  br i1 %has_raised, label %done, label %filling
filling:
  %filled = phi i64 [0, %start], [%more_filled, %fill]
  %is_full = icmp eq i64 %filled, %count
  br i1 %is_full, label %done, label %fill
fill:
  %place = getelementptr ptr, ptr %items, i64 %filled
  %item = load ptr, ptr %place
  call void @Py_IncRef(ptr %item)
  call i32 @PyList_SetItem(ptr %list, i64 %filled, ptr %item)
  %more_filled = add i64 %filled, 1
  br label %filling
done:
  ret ptr %list
}

@None = external global i8
@dict = external global i8
@ndarray = external global i8
declare i32 @memcmp(ptr, ptr, i64)
declare ptr @memcpy(ptr, ptr, i64)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PyByteArray_AsString(ptr)
declare ptr @PyByteArray_FromStringAndSize(ptr, i64)
declare i64 @PyDict_Size(ptr)
declare ptr @PyDict_GetItem(ptr, ptr)
declare ptr @PyList_New(i64)
declare i32 @PyList_SetItem(ptr, i64, ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i32 @PyType_IsSubtype(ptr, ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyObject_CallNoArgs(ptr)
declare i8 @PyArray_EquivTypes(ptr, ptr)
declare i32 @PyArray_SetBaseObject(ptr, ptr)
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
