// A shared kernel as a compute shader. The build defines KERNEL, and RUN as the function to run.
#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_spirv_intrinsics : require

#define QC_GPU_STRUCT(name) struct name
#define ALIASED spirv_decorate(20)
#define QC_FUNCTION
#define QC_UNROLL [[unroll]]
#define QC_ROLLED [[dont_unroll]]
#include "kernels/qc-parameters.h"

// Without these, a driver may round either way, and assume that there is no infinity or NaN.
spirv_execution_mode(capabilities = [4467], 4462, 32); // RoundingModeRTE
spirv_execution_mode(capabilities = [4466], 4461, 32); // SignedZeroInfNanPreserve

layout(local_size_x = QC_GPU_BLOCK) in;
layout(constant_id = 0) const int ENDING = 0;

layout(binding = 0, std140) uniform Parameters { QcGpuParameters p; };
ALIASED layout(binding = 1) buffer MemoryBytes { uint8_t memory_bytes[]; };
ALIASED layout(binding = 1) buffer MemoryWords { uint memory_words[]; };
ALIASED layout(binding = 1) buffer MemoryVectors { ivec4 memory_vectors[]; };
layout(binding = 2) readonly buffer ConstantBytes { uint8_t constant_bytes[]; };
layout(binding = 2) readonly buffer ConstantWords { int constant_scalars[]; };
layout(binding = 2) readonly buffer ConstantVectors { ivec4 constant_vectors[]; };

// At their full sizes, the two are more than a device must have.
shared ivec4 scratch[KERNEL == QC_GPU_HISTOGRAM ? 1 : QC_GPU_SCRATCH];
shared uint counters[KERNEL == QC_GPU_HISTOGRAM ? QC_GPU_COUNTERS : QC_GPU_BLOCK];

int block_index() { return int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x); }
int thread_index() { return int(gl_LocalInvocationID.x); }

int load_byte(int address) { return int(uint(memory_bytes[address])); }
int load_word(int address) { return int(memory_words[address >> 2]); }
ivec4 load_words(int address) { return memory_vectors[address >> 4]; }
void store_byte(int address, int value) { memory_bytes[address] = uint8_t(uint(value)); }
void store_word(int address, int value) { memory_words[address >> 2] = uint(value); }
void store_words(int address, ivec4 value) { memory_vectors[address >> 4] = value; }
uint atomic_add(int address, uint value) { return atomicAdd(memory_words[address >> 2], value); }
void atomic_max(int address, uint value) { atomicMax(memory_words[address >> 2], value); }
void counter_add(int index, uint value) { atomicAdd(counters[index], value); }
void counter_max(int index, uint value) { atomicMax(counters[index], value); }

int constant_byte(int address) { return int(uint(constant_bytes[address])); }
int constant_word(int address) { return constant_scalars[address >> 2]; }
ivec4 constant_words(int address) { return constant_vectors[address >> 4]; }
ivec4 constant_vector(int address, int index) { return constant_vectors[(address >> 4) + index]; }

float exact_add(float a, float b) { precise float y = a + b; return y; }
float exact_mul(float a, float b) { precise float y = a * b; return y; }
float at_least(float x, float bound) { return x > bound ? x : bound; }
float at_most(float x, float bound) { return x < bound ? x : bound; }
int round_to_bytes(float a, float b, float c, float d)
{
  uvec4 bytes = uvec4(roundEven(min(vec4(a, b, c, d), 255.0)));
  return int(bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24);
}
uint high_product(uint a, uint b) { uint high, low; umulExtended(a, b, high, low); return high; }

#if PACKED_DOT
// OpSDot and OpUDot, with the capabilities DotProductInput4x8BitPacked and DotProduct. Older
// compilers lack GL_EXT_integer_dot_product.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int packed_dot(int a, int b, spirv_literal int format);
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4451)
uint packed_unsigned_dot(uint a, uint b, spirv_literal int format);

int dot4(int a, int b, int sum) { return sum + packed_dot(a, b, 0); }
int unsigned_dot4(int a, int b, int sum) { return sum + int(packed_unsigned_dot(a, b, 0)); }
#else
int dot4(int a, int b, int sum)
{
  QC_UNROLL for (int bit = 0; bit < 32; bit += 8)
    sum += bitfieldExtract(a, bit, 8) * bitfieldExtract(b, bit, 8);
  return sum;
}

int unsigned_dot4(int a, int b, int sum)
{
  QC_UNROLL for (int bit = 0; bit < 32; bit += 8)
    sum += int(bitfieldExtract(uint(a), bit, 8) * bitfieldExtract(uint(b), bit, 8));
  return sum;
}
#endif

#include "kernels/qc-kernels.h"

void main()
{
  // The last row of the grid may have blocks to spare.
  if (block_index() < p.n_blocks)
    RUN(ENDING);
}
