/* AArch64. */
#include <arm_neon.h>

#define ISA "neon"
#define VEC 16
#define SHUFFLE_REACH 16
#define HAS_FLOAT16 1
#define FAST_FMA 1
#define LOOKUP_COST 6
#include "../common.h"

#define U(v) ((uint8x16_t)(v))
#define F(x) ((float32x4_t)(x))
typedef const uint8_t *vtable; /* GCC copies a struct of four-register tables on every use */

PRIMITIVE void v_stream(void *p, vbyte v) { v_store(p, v); } /* Arm cores detect streams themselves */
PRIMITIVE void v_fence(void) {}
PRIMITIVE vbyte v_shuffle(vbyte from, vbyte index) { return (vbyte)vqtbl1q_u8(U(from), U(index)); }
PRIMITIVE vbyte v_pick(vbyte into, vbyte from, vbyte index) { return (vbyte)vqtbx1q_u8(U(into), U(from), U(index)); }
PRIMITIVE vtable v_table(const uint8_t *p) { return p; }
PRIMITIVE vbyte among_64(vtable t, vbyte v) { return (vbyte)vqtbl4q_u8(vld1q_u8_x4(t), U(v)); }
PRIMITIVE vbyte v_lookup(vtable t, vbyte v) { return among_64(t, v) | among_64(t + 64, v ^ 64) | among_64(t + 128, v ^ 128) | among_64(t + 192, v ^ 192); }

PRIMITIVE vint i_from_floats(vfloat x) { return (vint)vcvtnq_s32_f32(F(x)); }
PRIMITIVE vbyte v_pack_int16(vint a, vint b) { return (vbyte)vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b); }
PRIMITIVE vbyte v_pack_int8(vint a, vint b, vint c, vint d) { return (vbyte)vqmovn_high_s16(vqmovn_s16((int16x8_t)v_pack_int16(a, b)), (int16x8_t)v_pack_int16(c, d)); }
PRIMITIVE vbyte v_pack_float16(vfloat a, vfloat b) { return (vbyte)vcvt_high_f16_f32(vcvt_f16_f32(F(a)), F(b)); }

PRIMITIVE uint8x8_t load_bytes(const void *p, size_t n) { uint64_t bytes = 0; memcpy(&bytes, p, n); return vcreate_u8(bytes); }
PRIMITIVE vint i_load_int8(const void *p) { return (vint)vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)load_bytes(p, 4)))); }
PRIMITIVE vint i_load_uint8(const void *p) { return (vint)vmovl_u16(vget_low_u16(vmovl_u8(load_bytes(p, 4)))); }
PRIMITIVE vint i_load_int16(const void *p) { return (vint)vmovl_s16((int16x4_t)load_bytes(p, 8)); }
PRIMITIVE vint i_load_uint16(const void *p) { return (vint)vmovl_u16((uint16x4_t)load_bytes(p, 8)); }
PRIMITIVE vfloat f_load_float16(const void *p) { return (vfloat)vcvt_f32_f16((float16x4_t)load_bytes(p, 8)); }
PRIMITIVE vfloat f_min(vfloat a, vfloat b) { return (vfloat)vminq_f32(F(a), F(b)); }
PRIMITIVE vfloat f_max(vfloat a, vfloat b) { return (vfloat)vmaxq_f32(F(a), F(b)); }
PRIMITIVE vfloat f_fma(vfloat a, vfloat b, vfloat c) { return (vfloat)vfmaq_f32(F(c), F(a), F(b)); }
PRIMITIVE int f_any_nan(vfloat x) { return vmaxvq_u32((uint32x4_t)(x != x)) != 0; }
#undef U
#undef F
