#include "engine/seam/gpu/errors.h"

namespace varve::gpu {
namespace {

struct Cause {
  ErrorCode code;
  std::string_view text;
};

Cause cause_of(cudaError_t result) {
  switch (result) {
    case cudaErrorMemoryAllocation:
      return {ErrorCode::out_of_memory, "out of memory"};
    case cudaErrorInsufficientDriver:
      return {ErrorCode::not_found, "the GPU driver is missing, or older than this build needs"};
    case cudaErrorNoDevice:
    case cudaErrorInvalidDevice:
      return {ErrorCode::not_found, "no usable GPU was found"};
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return {ErrorCode::unsupported, "this build has no code for the GPU's architecture"};
    case cudaErrorLaunchOutOfResources:
    case cudaErrorInvalidConfiguration:
      return {ErrorCode::device_failed, "the GPU refused to launch a kernel"};
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchFailure:
      return {ErrorCode::device_failed, "a kernel faulted, and the GPU context is lost"};
    case cudaErrorLaunchTimeout:
      return {ErrorCode::device_failed, "the driver reset the GPU because a kernel ran too long"};
    case cudaErrorECCUncorrectable:
      return {ErrorCode::device_failed, "the GPU's memory has an error that cannot be corrected"};
#ifndef VARVE_HIP
    case cudaErrorStubLibrary:
      return {ErrorCode::not_found, "the GPU driver is missing: only a stub library was found"};
    case cudaErrorUnsupportedPtxVersion:
      return {ErrorCode::unsupported, "the GPU driver is too old to compile this build's kernels"};
    case cudaErrorSystemDriverMismatch:
      return {ErrorCode::device_failed, "the driver's library and kernel module differ in version"};
    case cudaErrorDevicesUnavailable:
      return {ErrorCode::device_failed, "the GPU is busy or unavailable"};
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
      return cause_of(cudaErrorIllegalAddress);
#endif
    default:
      return {ErrorCode::device_failed, "the GPU runtime reported an error"};
  }
}

}  // namespace

Error describe(cudaError_t result, std::string_view doing) {
  // Clears an error that the context survives, so that no later call is blamed for it.
  ignore(cudaGetLastError());
  const Cause cause = cause_of(result);
  return make_error(cause.code, "{}: {} ({})", doing, cause.text, cudaGetErrorName(result));
}

}  // namespace varve::gpu
