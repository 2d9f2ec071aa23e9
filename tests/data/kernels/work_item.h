// OpenCL's get_global_id lives in a ROCm library, which these kernels do without.
static inline unsigned global_id(void) {
  return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
         __builtin_amdgcn_workitem_id_x();
}
