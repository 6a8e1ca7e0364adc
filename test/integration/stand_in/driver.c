// A stand-in for libcuda.so.1, with one GPU. It keeps each thread's stack of contexts, refuses
// what the driver would refuse without one, and passes the rest to gpu.py.

#include <cuda.h>
#include <stdatomic.h>
#include <stdint.h>

typedef CUresult Handler(const char *name, const uint64_t *arguments, int count);

static Handler *handler;
static atomic_int initialised, retained;
static _Thread_local int depth;  // There is only the primary context, so a stack is a count.
static const CUcontext primary = (CUcontext)&retained;

void stand_in_connect(Handler *given) { handler = given; }
int stand_in_depth(void) { return depth; }

#define U(value) (uint64_t)(value)
#define REQUIRE(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define PASS(name, ...) \
  const uint64_t arguments[] = {__VA_ARGS__}; \
  return handler(name, arguments, sizeof arguments / sizeof *arguments)
#define ON_DEVICE(device, ...) { \
  REQUIRE(initialised, NOT_INITIALIZED); \
  REQUIRE(device == 0, INVALID_DEVICE); \
  PASS(__VA_ARGS__); }
#define IN_CONTEXT(...) { \
  REQUIRE(initialised, NOT_INITIALIZED); \
  REQUIRE(depth, INVALID_CONTEXT); \
  REQUIRE(retained, CONTEXT_IS_DESTROYED); \
  PASS(__VA_ARGS__); }

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_INVALID_CONTEXT  ? "invalid device context"
        : error == CUDA_ERROR_INVALID_HANDLE   ? "invalid resource handle"
        : error == CUDA_ERROR_ILLEGAL_ADDRESS  ? "an illegal memory access was encountered"
        : error == CUDA_ERROR_NOT_SUPPORTED    ? "the stand-in does not have it"
                                               : "refused by the stand-in";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  CUresult status = handler("init", 0, 0);
  initialised = status == CUDA_SUCCESS;
  return status;
}

CUresult cuDriverGetVersion(int *version) { PASS("version", U(version)); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) ON_DEVICE(ordinal, "device", U(device))
CUresult cuDeviceGetName(char *name, int size, CUdevice device) ON_DEVICE(device, "name", U(name))
CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device)
  ON_DEVICE(device, "capability", U(major), U(minor))
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice device)
  ON_DEVICE(device, "device_attribute", U(value), name)

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  REQUIRE(initialised, NOT_INITIALIZED);
  REQUIRE(device == 0, INVALID_DEVICE);
  retained++;
  *context = primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  REQUIRE(retained, INVALID_CONTEXT);
  retained--;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  REQUIRE(context == primary && retained, INVALID_CONTEXT);
  CUresult status = handler("push", 0, 0);
  depth += status == CUDA_SUCCESS;
  return status;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  REQUIRE(depth, INVALID_CONTEXT);
  depth--;
  *context = primary;
  return handler("pop", 0, 0);
}

CUresult cuCtxSynchronize(void) IN_CONTEXT("synchronize_all", 0)

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute name, CUdeviceptr address) {
  REQUIRE(name == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, NOT_SUPPORTED);
  IN_CONTEXT("pointer", U(value), address)
}

CUresult cuMemGetInfo(size_t *free, size_t *total) IN_CONTEXT("memory", U(free), U(total))
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) IN_CONTEXT("allocate", U(address), size)
CUresult cuMemFree(CUdeviceptr address) IN_CONTEXT("free", address)
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
  IN_CONTEXT("upload", to, U(from), size, U(stream))
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
  IN_CONTEXT("download", U(to), from, size, U(stream))
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
  IN_CONTEXT("copy", to, from, size, U(stream))
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
  IN_CONTEXT("copy", to, from, size, U(stream))
CUresult cuMemHostAlloc(void **where, size_t size, unsigned flags) IN_CONTEXT("pin", U(where), size)
CUresult cuMemFreeHost(void *memory) IN_CONTEXT("unpin", U(memory))
CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned flags)
  IN_CONTEXT("map", U(address), U(memory))

CUresult cuStreamCreate(CUstream *stream, unsigned flags) IN_CONTEXT("new_stream", U(stream), flags)
CUresult cuStreamDestroy(CUstream stream) IN_CONTEXT("destroy", U(stream))
CUresult cuStreamSynchronize(CUstream stream) IN_CONTEXT("synchronize_stream", U(stream))
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
  IN_CONTEXT("wait", U(stream), U(event))

CUresult cuEventCreate(CUevent *event, unsigned flags) IN_CONTEXT("new_event", U(event))
CUresult cuEventDestroy(CUevent event) IN_CONTEXT("destroy", U(event))
CUresult cuEventRecord(CUevent event, CUstream stream) IN_CONTEXT("record", U(event), U(stream))
CUresult cuEventSynchronize(CUevent event) IN_CONTEXT("synchronize_event", U(event))
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
  IN_CONTEXT("elapsed", U(milliseconds), U(start), U(end))

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  // The driver gives back how much of each log it filled.
  for (unsigned n = 0; n < count; n++)
    if (options[n] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
        options[n] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      values[n] = 0;
  IN_CONTEXT("load", U(module), U(image))
}

CUresult cuModuleUnload(CUmodule module) IN_CONTEXT("destroy", U(module))
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
  IN_CONTEXT("function", U(function), U(module), U(name))
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute name, CUfunction function)
  IN_CONTEXT("function_attribute", U(value), name, U(function))
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute name, int value)
  IN_CONTEXT("set_function_attribute", U(function), name, value)
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared)
  IN_CONTEXT("occupancy", U(blocks), U(function), threads, shared)

#define REQUIRE_GRID(blocks, grid_y, grid_z, threads, block_y, block_z) \
  REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1, NOT_SUPPORTED); \
  REQUIRE(blocks >= 1 && blocks <= INT32_MAX && threads >= 1 && threads <= 1024, INVALID_VALUE)

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra) {
  REQUIRE_GRID(blocks, grid_y, grid_z, threads, block_y, block_z);
  REQUIRE(!parameters, NOT_SUPPORTED);
  REQUIRE(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE &&
          extra[4] == CU_LAUNCH_PARAM_END, INVALID_VALUE);
  IN_CONTEXT("launch", U(function), blocks, threads, shared, U(stream), U(extra[1]),
             *(size_t *)extra[3])
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned blocks, unsigned grid_y,
                                   unsigned grid_z, unsigned threads, unsigned block_y,
                                   unsigned block_z, unsigned shared, CUstream stream,
                                   void **parameters) {
  REQUIRE_GRID(blocks, grid_y, grid_z, threads, block_y, block_z);
  IN_CONTEXT("launch_cooperative", U(function), blocks, threads, shared, U(stream), U(parameters))
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
  IN_CONTEXT("begin_capture", U(stream))
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
  IN_CONTEXT("end_capture", U(stream), U(graph))

#define REQUIRE_NODE(p) \
  REQUIRE_GRID(p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX, p->blockDimY, p->blockDimZ); \
  REQUIRE(p->func && p->kernelParams && !p->extra && !p->kern && !p->ctx, NOT_SUPPORTED)
#define NODE(p) U(p->func), p->gridDimX, p->blockDimX, p->sharedMemBytes, U(p->kernelParams)

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) IN_CONTEXT("new_graph", U(graph))
CUresult cuGraphDestroy(CUgraph graph) IN_CONTEXT("destroy", U(graph))
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
  IN_CONTEXT("nodes", U(graph), U(nodes), U(count))
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *parameters)
  IN_CONTEXT("node_function", U(node), U(&parameters->func))

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *parameters) {
  REQUIRE_NODE(parameters);
  IN_CONTEXT("add_node", U(node), U(graph), U(after), count, NODE(parameters))
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID name,
                                       const CUkernelNodeAttrValue *value) {
  REQUIRE(name == CU_LAUNCH_ATTRIBUTE_COOPERATIVE, NOT_SUPPORTED);
  IN_CONTEXT("make_cooperative", U(node), value->cooperative)
}

CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long flags)
  IN_CONTEXT("instantiate", U(ready), U(graph))
CUresult cuGraphExecDestroy(CUgraphExec ready) IN_CONTEXT("destroy", U(ready))
CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) IN_CONTEXT("replay", U(ready), U(stream))

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec ready, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters) {
  REQUIRE_NODE(parameters);
  IN_CONTEXT("update", U(ready), U(node), NODE(parameters))
}
