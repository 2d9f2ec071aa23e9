// Kernels as people write them in assembly. The metadata names no target, and the descriptors give
// no size for the arguments. The code only ends, so these kernels are for the mock alone.

.macro kernel name
  .text
  .protected \name
  .globl \name
  .p2align 8
  .type \name,@function
\name:
  s_endpgm

  .rodata
  .p2align 6
  .amdhsa_kernel \name
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_next_free_vgpr 8
    .amdhsa_next_free_sgpr 8
    .amdhsa_accum_offset 4
  .end_amdhsa_kernel
.endm

kernel overlapping
kernel padded

// The parameters of `overlapping` share bytes. The last one of `padded` lies past the stated size.
.amdgpu_metadata
amdhsa.version: [1, 0]
amdhsa.kernels:
  - .name: overlapping
    .symbol: overlapping.kd
    .args:
      - {.offset: 0, .size: 8, .value_kind: by_value}
      - {.offset: 4, .size: 4, .value_kind: by_value}
    .kernarg_segment_size: 8
    .kernarg_segment_align: 4
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .max_flat_workgroup_size: 256
    .wavefront_size: 64
    .sgpr_count: 8
    .vgpr_count: 8
  - .name: padded
    .symbol: padded.kd
    .args:
      - {.name: output, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: pad, .offset: 8, .size: 8, .value_kind: by_value}
      - {.name: value, .offset: 16, .size: 4, .value_kind: by_value}
    .kernarg_segment_size: 16
    .kernarg_segment_align: 4
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .max_flat_workgroup_size: 256
    .wavefront_size: 64
    .sgpr_count: 8
    .vgpr_count: 8
.end_amdgpu_metadata
