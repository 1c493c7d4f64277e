#include "client/opencl/functions.h"

#include <algorithm>
#include <array>

namespace pmud {
namespace {

using enum ClCallKind;

// The sizes are captured one by one, because that slows a launch less than capturing arrays would.
constexpr std::string_view kLaunchCaptures =
    "queue=arg0:ptr kernel=arg1:ptr work_dim=arg2:u32 "
    "offset0=*arg3:u64 offset1=*(arg3+8):u64 offset2=*(arg3+16):u64 "
    "global0=*arg4:u64 global1=*(arg4+8):u64 global2=*(arg4+16):u64 "
    "local0=*arg5:u64 local1=*(arg5+8):u64 local2=*(arg5+16):u64";
constexpr std::string_view kReadCaptures =
    "queue=arg0:ptr buffer=arg1:ptr blocking=arg2:u32 bytes=arg4:u64";
constexpr std::string_view kRectCaptures =
    "queue=arg0:ptr buffer=arg1:ptr blocking=arg2:u32 bytes=*arg5**(arg5+8)**(arg5+16):u64";
static_assert(kKernelWords == 32, "the capture `words` below has this number in it");

constexpr auto kFunctions = std::to_array<ClFunction>({
    {.name = "clEnqueueNDRangeKernel",
     .kind = kLaunch,
     .captures = kLaunchCaptures,
     .event_arg = 8},
    {.name = "clEnqueueTask",
     .kind = kLaunch,
     .captures = "queue=arg0:ptr kernel=arg1:ptr",
     .event_arg = 4},
    {.name = "clEnqueueReadBuffer", .kind = kTransfer, .captures = kReadCaptures, .event_arg = 8},
    {.name = "clEnqueueWriteBuffer", .kind = kTransfer, .captures = kReadCaptures, .event_arg = 8},
    {.name = "clEnqueueReadBufferRect",
     .kind = kTransfer,
     .captures = kRectCaptures,
     .event_arg = 13},
    {.name = "clEnqueueWriteBufferRect",
     .kind = kTransfer,
     .captures = kRectCaptures,
     .event_arg = 13},
    {.name = "clEnqueueCopyBuffer",
     .kind = kTransfer,
     .captures = "queue=arg0:ptr buffer=arg1:ptr to=arg2:ptr bytes=arg5:u64",
     .event_arg = 8},
    {.name = "clEnqueueCopyBufferRect",
     .kind = kTransfer,
     .captures = "queue=arg0:ptr buffer=arg1:ptr to=arg2:ptr bytes=*arg5**(arg5+8)**(arg5+16):u64",
     .event_arg = 12},
    {.name = "clEnqueueFillBuffer",
     .kind = kTransfer,
     .captures = "queue=arg0:ptr buffer=arg1:ptr bytes=arg5:u64",
     .event_arg = 8},
    {.name = "clEnqueueMapBuffer",
     .kind = kTransfer,
     .captures = "queue=arg0:ptr buffer=arg1:ptr blocking=arg2:u32 bytes=arg5:u64",
     .event_arg = 8,
     .error_arg = 9},
    {.name = "clEnqueueUnmapMemObject",
     .kind = kTransfer,
     .captures = "queue=arg0:ptr buffer=arg1:ptr",
     .event_arg = 5},
    {.name = "clEnqueueSVMMemcpy",
     .kind = kTransfer,
     .captures = "queue=arg0:ptr blocking=arg1:u32 bytes=arg4:u64",
     .event_arg = 7},
    {.name = "clFinish", .kind = kWait, .captures = "queue=arg0:ptr"},
    {.name = "clWaitForEvents", .kind = kWait, .captures = "events=arg0:u32"},
    {.name = "clCreateProgramWithSource",
     .kind = kCreateProgram,
     .captures = "count=arg1:u32 cl=arg2:strs[count,arg3]",
     .error_arg = 4},
    {.name = "clCreateProgramWithBinary",
     .kind = kCreateProgram,
     .captures = "count=arg1:u32 bin=arg4:bufs[count,arg3]",
     .error_arg = 6},
    {.name = "clCreateProgramWithIL",
     .kind = kCreateProgram,
     .captures = "spv=arg1:bytes[arg2]",
     .error_arg = 3},
    {.name = "clCreateProgramWithBuiltInKernels",
     .kind = kCreateProgram,
     .captures = "names=arg3:str",
     .error_arg = 4},
    {.name = "clBuildProgram", .kind = kBuild, .captures = "program=arg0:ptr options=arg3:str"},
    {.name = "clCompileProgram", .kind = kBuild, .captures = "program=arg0:ptr options=arg3:str"},
    {.name = "clLinkProgram",
     .kind = kLink,
     .captures = "options=arg3:str count=arg4:u32 inputs=arg5:ptr[count]",
     .error_arg = 8},
    {.name = "clCreateKernel",
     .kind = kCreateKernel,
     .captures = "program=arg0:ptr name=arg1:str",
     .error_arg = 2},
    {.name = "clCreateKernelsInProgram",
     .kind = kCreateKernels,
     .captures =
         "program=arg0:ptr room=arg1:u32 count=*arg3:u32@return kernels=arg2:ptr[room]@return "
         "words=arg2:strs[room][32]@return"},
    {.name = "clCloneKernel", .kind = kCloneKernel, .captures = "kernel=arg0:ptr", .error_arg = 1},
    // 0x1190 is CL_KERNEL_FUNCTION_NAME.
    {.name = "clGetKernelInfo",
     .kind = kQueryKernelName,
     .captures = "kernel=arg0:ptr name=arg3:str[arg2]@return",
     .filter = "(arg1 & 0xffffffff) == 0x1190 && arg3 != 0"},
    {.name = "clRetainKernel", .kind = kRetain, .captures = "object=arg0:ptr"},
    {.name = "clReleaseKernel", .kind = kRelease, .captures = "object=arg0:ptr"},
    {.name = "clRetainProgram", .kind = kRetain, .captures = "object=arg0:ptr"},
    {.name = "clReleaseProgram", .kind = kRelease, .captures = "object=arg0:ptr"},
    {.name = "dlsym",
     .kind = kLookup,
     .captures = "handle=arg0:ptr symbol=arg1:str retval=retval:ptr"},
    {.name = "pmud_opencl_enqueued", .kind = kLayerEnqueued, .captures = "id=arg0:u64"},
    {.name = "pmud_opencl_ran",
     .kind = kLayerRan,
     .captures = "id=arg0:u64 queued=arg1:u64 submitted=arg2:u64 start=arg3:u64 end=arg4:u64"},
});

}  // namespace

std::span<const ClFunction> AllClFunctions() { return kFunctions; }

ClCallKind KindOfCall(std::string_view function) {
  const std::string_view name = function.substr(0, function.find('@'));
  const auto* found = std::ranges::find(kFunctions, name, &ClFunction::name);
  return found == kFunctions.end() ? kUnknown : found->kind;
}

}  // namespace pmud
