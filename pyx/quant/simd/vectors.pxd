# What an instruction set's simd.h provides. Pointers need no alignment, except v_stream's.
from libc.stdint cimport uint8_t, uint32_t


cdef extern from "simd.h" nogil:
    const char* ISA
    enum:
        VEC  # bytes in a vector
        LANES  # floats in a vector
        SHUFFLE_REACH  # v_pick moves bytes within blocks this long: VEC, VEC / 2, or 0 without one
        SHORT_LOAD  # VEC, or VEC / 2 where a shorter load crosses fewer cache lines
        HAS_MASKS  # whether v_load_first and v_store_first exist
        HAS_FLOAT16  # whether f_load_float16 and v_pack_float16 exist
        FAST_FMA  # whether f_fma is one instruction
        LOOKUP_COST  # the time of a table look-up, in copies

    ctypedef struct vbyte:
        pass
    ctypedef struct vtable:
        pass
    ctypedef struct vtile:  # 16 bytes
        pass
    ctypedef float vfloat  # LANES floats; the C compiler gives it + - * /
    ctypedef int vint  # LANES of int32; it gets + - & | ^ ~ >>, with a scalar too

    vbyte v_zero()
    vbyte v_load(const void* p)
    vbyte v_load_short(const void* p)  # the first SHORT_LOAD bytes, in each block of v_pick
    void v_store(void* p, vbyte v)
    vbyte v_load_first(const void* p, int n)  # these touch only n bytes, fewer than VEC
    void v_store_first(void* p, int n, vbyte v)
    void v_stream(void* p, vbyte v)  # an aligned store that bypasses the cache, until v_fence
    void v_fence()
    void copy_string(void* target, const void* source, size_t n)  # by the CPU's own instruction
    void v_prefetch(const void* p, Py_ssize_t ahead)
    vbyte v_xor(vbyte v, uint32_t bits)
    vbyte v_and(vbyte v, uint8_t bits)
    vbyte v_splat(uint8_t byte)
    vbyte v_add(vbyte a, vbyte b)  # these two wrap around
    vbyte v_subtract(vbyte a, vbyte b)
    vbyte v_high_nibbles(vbyte v)
    vbyte v_greater(vbyte a, vbyte b)  # of signed bytes: 255 or 0
    vbyte v_select(vbyte mask, vbyte a, vbyte b)
    # Byte i becomes source[index[i]]. An index of 255 leaves the byte to a later v_pick.
    vbyte v_shuffle(vbyte source, vbyte index)
    vbyte v_pick(vbyte into, vbyte source, vbyte index)
    vtable v_table(const uint8_t* entries)
    vbyte v_lookup(vtable table, vbyte v)

    # With FAST_FMA these saturate; otherwise each lane must fit.
    vbyte v_pack_int8(vint a, vint b, vint c, vint d)
    vbyte v_pack_int16(vint a, vint b)
    vbyte v_pack_float16(vfloat a, vfloat b)
    vbyte v_from_floats(vfloat x)

    vfloat f_splat(float x)
    vfloat f_load(const void* p)
    vfloat f_from_bits(vint n)
    vfloat f_from_ints(vint n)
    vfloat f_load_float16(const void* p)
    void f_store(void* p, vfloat x)
    vfloat f_min(vfloat a, vfloat b)  # NaN where b is
    vfloat f_max(vfloat a, vfloat b)  # NaN where b is
    vfloat f_fma(vfloat a, vfloat b, vfloat c)
    vfloat f_set_last_bit(vfloat x)
    vfloat f_unless_zero(vfloat x, vfloat gate)  # x, or zero where gate is zero
    bint f_any_nan(vfloat x)

    vint i_splat(int n)
    vint i_load_int8(const void* p)
    vint i_load_uint8(const void* p)
    vint i_load_int16(const void* p)
    vint i_load_uint16(const void* p)
    vint i_from_bits(vfloat x)
    vint i_from_floats(vfloat x)  # ties to even, for magnitudes under 2^22
    vint i_shift_left(vint n, int bits)  # these two may overflow
    vint i_add(vint a, vint b)
    vint i_greater(vint a, vint b)  # these three set all of a lane's bits, or none
    vint i_equal(vint a, vint b)
    vint i_equal_floats(vfloat a, vfloat b)
    vint i_select(vint mask, vint a, vint b)

    # Units of 1, 2, 4 or 8 bytes, from one half of `a` and of `b` in turn.
    vtile t_zip_low(vtile a, vtile b, int unit)
    vtile t_zip_high(vtile a, vtile b, int unit)
    vbyte v_zip_low(vbyte a, vbyte b, int unit)  # the same for each tile of a vector
    vbyte v_zip_high(vbyte a, vbyte b, int unit)
    vtile v_tile(vbyte v, int which)
