// Up to 16 elements of any type, as float32. float16 is only loaded and stored, which needs no
// extension.
#pragma OPENCL FP_CONTRACT OFF

#define AS(type, address) ((global type *)(address))

int size_of(int type) { return type <= UINT8 ? 1 : type <= FLOAT16 ? 2 : 4; }

// Lanes from `count` on repeat the last element.
float16 load_floats(global const uchar *source, int type, int count)
{
    float lanes[16];
#define LOAD(element) \
    if (count == 16) return convert_float16(vload16(0, AS(const element, source))); \
    for (int i = 0; i < 16; i++) lanes[i] = AS(const element, source)[min(i, count - 1)]; \
    break
    switch (type) {
    case INT8: LOAD(char);
    case UINT8: LOAD(uchar);
    case INT16: LOAD(short);
    case UINT16: LOAD(ushort);
    case FLOAT32: LOAD(float);
    default:
        if (count == 16) return vload_half16(0, AS(const half, source));
        for (int i = 0; i < 16; i++) lanes[i] = vload_half(min(i, count - 1), AS(const half, source));
    }
    return vload16(0, lanes);
}

// Codes must be whole numbers already; they are clamped here.
void store_floats(global uchar *target, int type, int count, float16 x)
{
    float lanes[16];
#define STORE(element, value) \
    x = value; \
    if (count == 16) { vstore16(convert_##element##16(x), 0, AS(element, target)); return; } \
    vstore16(x, 0, lanes); \
    for (int i = 0; i < count; i++) AS(element, target)[i] = lanes[i]; \
    return
    switch (type) {
    case INT8: STORE(char, clamp(x, -128.f, 127.f));
    case UINT8: STORE(uchar, clamp(x, 0.f, 255.f));
    case INT16: STORE(short, clamp(x, -32768.f, 32767.f));
    case UINT16: STORE(ushort, clamp(x, 0.f, 65535.f));
    case FLOAT32: STORE(float, x);
    default:
        if (count == 16) { vstore_half16_rte(x, 0, AS(half, target)); return; }
        vstore16(x, 0, lanes);
        for (int i = 0; i < count; i++) vstore_half_rte(lanes[i], i, AS(half, target));
    }
}
