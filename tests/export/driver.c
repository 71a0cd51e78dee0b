/* Stands in for libcuda.so.1, on host memory. Its one kernel is y = scale * x, for the parameters
 * (x, y, count, scale), and it prints how that was launched. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUCCEEDS(...) \
  { \
    __VA_ARGS__; \
    return CUDA_SUCCESS; \
  }

CUresult cuInit(unsigned flags) SUCCEEDS()
CUresult cuGetErrorString(CUresult code, const char** text) SUCCEEDS(*text = "the driver's error")
CUresult cuDeviceGet(CUdevice* device, int index) SUCCEEDS(*device = 0)
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) SUCCEEDS()
CUresult cuCtxSetCurrent(CUcontext context) SUCCEEDS()
CUresult cuCtxGetDevice(CUdevice* device) SUCCEEDS(*device = 0)
CUresult cuCtxSynchronize(void) SUCCEEDS()
CUresult cuModuleUnload(CUmodule module) SUCCEEDS()
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) SUCCEEDS()
CUresult cuMemAlloc(CUdeviceptr* at, size_t bytes) SUCCEEDS(*at = (CUdeviceptr)malloc(bytes))
CUresult cuMemFree(CUdeviceptr at) SUCCEEDS(free((void*)at))
CUresult cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t n) SUCCEEDS(memset((void*)to, byte, n))
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t n) SUCCEEDS(memcpy((void*)to, from, n))
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t n) SUCCEEDS(memcpy(to, (void*)from, n))

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device)
    SUCCEEDS(*value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 9
                      : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0
                                                                              : -1)

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return memcmp(image, "\177ELF", 4) ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? 0 : CUDA_ERROR_INVALID_VALUE;
}

static float offset; /* the kernel's one symbol */

CUresult cuModuleGetGlobal(CUdeviceptr* at, size_t* bytes, CUmodule module, const char* name)
    SUCCEEDS(*at = (CUdeviceptr)&offset)
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t n, CUstream stream)
    SUCCEEDS(memcpy((void*)to, from, n))

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* at,
                                const cuuint64_t* sizes, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  const float *x, scale = *(float*)parameters[3];
  float* y;
  int count;
  memcpy(&x, parameters[0], 8), memcpy(&y, parameters[1], 8), memcpy(&count, parameters[2], 4);
  for (int i = 0; i < count; ++i) y[i] = scale * x[i] + offset;
  printf("grid %u block %u shared %u", config->gridDimY, config->blockDimX, config->sharedMemBytes);
  for (const CUlaunchAttribute* a = config->attrs; a < config->attrs + config->numAttrs; ++a) {
    if (a->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      printf(" pdl %d", a->value.programmaticStreamSerializationAllowed);
    if (a->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) printf(" cooperative %d", a->value.cooperative);
    if (a->id == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
      printf(" carveout %u", a->value.sharedMemCarveout);
    if (a->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) printf(" cluster %u", a->value.clusterDim.y);
  }
  puts("");
  return CUDA_SUCCESS;
}
