// The shared kernels as a compute shader. Each pipeline specializes it to one of them.
#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_spirv_intrinsics : require

#define QC_GPU_STRUCT(name) struct name
#define ALIASED spirv_decorate(20)
#define QC_FUNCTION
#define QC_UNROLL [[unroll]]
#include "kernels/qc-parameters.h"

// Without these, a driver may round either way, and assume that there is no infinity or NaN.
spirv_execution_mode(capabilities = [4467], 4462, 32); // RoundingModeRTE
spirv_execution_mode(capabilities = [4466], 4461, 32); // SignedZeroInfNanPreserve

layout(local_size_x = QC_GPU_BLOCK) in;
layout(constant_id = 0) const int KERNEL = 0;

layout(binding = 0, std140) uniform Parameters { QcGpuParameters p; };
ALIASED layout(binding = 1) buffer MemoryBytes { uint8_t memory_bytes[]; };
ALIASED layout(binding = 1) buffer MemoryWords { uint memory_words[]; };
ALIASED layout(binding = 1) buffer MemoryVectors { ivec4 memory_vectors[]; };
layout(binding = 2) readonly buffer ConstantBytes { uint8_t constant_bytes[]; };
layout(binding = 2) readonly buffer ConstantWords { int constant_scalars[]; };
layout(binding = 2) readonly buffer ConstantVectors { ivec4 constant_vectors[]; };

shared ivec4 scratch[QC_GPU_SCRATCH];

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

int constant_byte(int address) { return int(uint(constant_bytes[address])); }
int constant_word(int address) { return constant_scalars[address >> 2]; }
ivec4 constant_words(int address) { return constant_vectors[address >> 4]; }

float exact_add(float a, float b) { precise float y = a + b; return y; }
float exact_mul(float a, float b) { precise float y = a * b; return y; }

#if PACKED_DOT
// OpSDot, with the capabilities DotProductInput4x8BitPacked and DotProduct. Older compilers lack
// GL_EXT_integer_dot_product.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int packed_dot(int a, int b, spirv_literal int format);

int dot4(int a, int b, int sum) { return sum + packed_dot(a, b, 0); }
#else
int dot4(int a, int b, int sum)
{
  QC_UNROLL for (int bit = 0; bit < 32; bit += 8)
    sum += bitfieldExtract(a, bit, 8) * bitfieldExtract(b, bit, 8);
  return sum;
}
#endif

#include "kernels/qc-kernels.h"

void main()
{
  // The last row of the grid may have blocks to spare.
  if (block_index() < p.n_blocks)
    run_kernel(KERNEL);
}
