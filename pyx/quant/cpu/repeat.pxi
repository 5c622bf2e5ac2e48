# Part of run.pyx: running a plan again, when only its arrays' addresses have changed.

@cython.final
@cython.no_gc
cdef class Repeat:
    """A recipe's job, bound once for C-ordered arrays that do not overlap."""

    def __dealloc__(self):
        PyMem_Free(self.inputs)

    cdef int bind(self, Recipe recipe, Operands inputs, object result) except -1:
        """Take a call that has just run as the model, if it was of that kind."""
        if not (inputs.residences == HOST and inputs.c_ordered and is_c_ordered(<Array*>result)):
            return 0
        cdef Workspace work = Workspace(inputs.count)
        cdef Py_ssize_t index
        self.recipe = recipe
        if not lay_out(work, recipe, <Array*>result, NULL):
            return 0
        bind(work, recipe, inputs, <Array*>result, True, False)
        if work.job.count < inputs.count or work.job.has_strides:
            return 0
        self.inputs = <Expected*>PyMem_Malloc(inputs.count * sizeof(Expected))
        if not self.inputs:
            raise MemoryError()
        for index in range(inputs.count):
            item = &recipe.inputs.items[index]
            dtype = recipe.dtype if item.type == OTHER else dtype_of(item.type)
            self.inputs[index] = Expected(<Descr*>dtype, item.qparams,
                                          recipe.conversions[index].length)
        self.work = work
        return 0

    cdef object run(self, object tensors, object out):
        """The result's array, or None to leave the call, and any error, to the general path."""
        cdef Workspace work = <Workspace>self.work
        if work is None or work.in_use or type(tensors) is not list and type(tensors) is not tuple:
            return None
        work.in_use = True
        try:
            if work.cost >= TEAM_COST:  # another thread may empty a list while this one works
                tensors = tuple(tensors)
            if out is None:
                out = allocate(&self.recipe.geometry, self.recipe.dtype, NULL, 0)
            result = point_at_result(work, self.recipe, <PyObject*>out)
            if not result or not point_at_inputs(work, self.recipe, self.inputs, tensors):
                return None
            memset(work.events, 0, EVENTS)
            execute(work)
            return <object>result
        finally:
            work.in_use = False


cdef bint agrees(Quantized tensor, PyObject* qparams, PyObject* layout) noexcept:
    return (qparams != NULL and tensor.params.equals(<QParams>qparams)
            and (tensor.layout is None or tensor.layout == <str>layout))


cdef inline const Array* array_like(PyObject* given, const Descr* descr, PyObject* qparams,
                                    PyObject* layout) noexcept:
    cdef const Array* array = <Array*>given
    if not is_plain_ndarray(array):
        if not (is_qtensor(given) and (<PyObject*>(<Quantized>given).params == qparams
                                       and <PyObject*>(<Quantized>given).layout == layout
                                       or agrees(<Quantized>given, qparams, layout))):
            return NULL
        array = <Array*>(<Quantized>given).data
        if not is_plain_ndarray(array):
            return NULL
    return array if descr_of(array) == descr and is_c_ordered(array) else NULL


cdef inline const Array* point_at_result(Workspace work, Recipe recipe, PyObject* out) noexcept:
    cdef const Array* array = array_like(
        out, <Descr*>recipe.dtype, NULL if recipe.qparams is None else <PyObject*>recipe.qparams,
        <PyObject*>recipe.layout)
    if not (array and is_writable(array)
            and has_shape(array, recipe.geometry.shape, recipe.geometry.ndim, -1)):
        return NULL
    work.job.out = <size_t>address_of(array)
    return array


cdef inline bint point_at_inputs(Workspace work, Recipe recipe, const Expected* expected,
                                 object tensors) noexcept:
    cdef PyObject** given = PySequence_Fast_ITEMS(tensors)
    cdef PyObject* layout = <PyObject*>recipe.inputs.layout
    cdef const Py_ssize_t* shape = shape_of(recipe.inputs.items[0].array)
    cdef int ndim = ndim_of(recipe.inputs.items[0].array)
    cdef int axis = recipe.geometry.axis if recipe.geometry.kind == CONCAT else -1
    cdef Py_ssize_t rows = work.job.rows, index
    cdef Extent written = Extent(work.job.out, work.job.out + rows * work.job.pitch)
    cdef Part* parts = &work.parts[0]
    cdef const Array* array
    cdef size_t source
    if PySequence_Fast_GET_SIZE(tensors) != work.job.count:
        return False
    for index in range(work.job.count):
        array = array_like(given[index], expected[index].descr, expected[index].qparams, layout)
        if not (array and has_shape(array, shape, ndim, axis)
                and (axis < 0 or shape_of(array)[axis] == expected[index].length)):
            return False
        parts[index].source = source = <size_t>address_of(array)
        if meets(Extent(source, source + rows * parts[index].pitch), written):
            return False
    return True
