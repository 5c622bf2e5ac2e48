# Part of join.pyx, since a QTensor's methods are joins, and joins give QTensors.

@cython.final
@cython.no_gc
cdef class QTensor(Quantized):
    """Codes, wrapped without a copy, with the parameters that give them meaning.

    The parameters are those of `QParams`. `layout` labels the axes, as in "NHWC".
    """

    def dequantize(self, dtype="float32"):
        """The real values, as a new array."""
        return dequantize(self, dtype)

    def reshape(self, *shape):
        """As `ndarray.reshape`. An axis along which the parameters vary must stay whole."""
        return views.reshape(self, shape)

    def transpose(self, *axes):
        """As `ndarray.transpose`; the channel axis and the layout follow."""
        return views.transpose(self, axes)

    @property
    def T(self):
        return self.transpose()

    def copy(self):
        """The same grid and layout, with a copy of the codes."""
        return views.copy(self)

    def item(self, *index):
        """One real value, as `ndarray.item` gives it."""
        return values.item(self, index)

    def min(self, axis=None, *, keepdims=False):
        return values.extreme(self, "min", axis, keepdims)

    def max(self, axis=None, *, keepdims=False):
        return values.extreme(self, "max", axis, keepdims)

    def argmin(self, axis=None, *, keepdims=False):
        return values.extreme(self, "argmin", axis, keepdims)

    def argmax(self, axis=None, *, keepdims=False):
        return values.extreme(self, "argmax", axis, keepdims)

    def __richcmp__(self, other, int operation):
        return values.compare(self, other, operation)

    def __contains__(self, value):
        return np.any(self == value)

    def __bool__(self):
        return bool(np.asarray(self))

    def __float__(self):
        return float(np.asarray(self))

    def __getitem__(self, key):
        return views.select(self, key)

    def __setitem__(self, key, source):
        target = views.select(self, key)
        spread = views.broadcast(source, target.shape)
        if isinstance(spread, QTensor):
            requantize(spread, target.qparams, out=target)
        else:
            quantize(spread, out=target)
        views.write_back(self, key, target)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype=None, copy=None):
        refuse_device(self.data, "the tensor")
        if copy is False:
            raise ValueError("a QTensor's real values need a copy; its codes are in .data")
        return np.asarray(self.dequantize(), dtype)

    def __array_function__(self, function, types, args, kwargs):
        if function is np.concatenate or function is np.stack:
            return protocol.join(concat if function is np.concatenate else stack, *args, **kwargs)
        return protocol.call(function, args, kwargs)

    def __reduce__(self):
        return wrap, (self.data, self.qparams, self.layout)


cpdef QTensor wrap(object data, QParams qparams, str layout=None):
    """A QTensor from parts that are known to fit."""
    cdef QTensor tensor = QTensor.__new__(QTensor)
    hold(tensor, data, qparams, layout)
    return tensor
