// Turns the samples of an OpenCL trace into ClCalls.
//
// A launch has only the handle of its kernel. The kernel's name and its program were given in
// earlier calls. So the tracker follows each process's programs and kernels from their creation to
// their release, and fills in what it knows. It also saves the programs for --dump.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/opencl/calls/call.h"
#include "client/opencl/calls/captures.h"
#include "client/opencl/calls/details.h"
#include "client/opencl/calls/program_dump.h"

namespace pmud {

class ClTracker {
 public:
  // The header must outlive the tracker. `writes_json` chooses the form of each call's details.
  ClTracker(const pb::Header& header, std::string dump_folder, bool writes_json);

  // Every sample must pass through here, in order, whether it is shown or not.
  ClCall Track(const Sample& sample);

  // Whether the programs could be saved.
  const Result<>& status() const { return dump_.status(); }

 private:
  // A program or a kernel.
  struct Object {
    uint64_t created_ns = 0;
    uint64_t references = 1;
    // These two are for a kernel.
    std::string name;
    uint64_t program = 0;
    // These two are for a program: the stem of its files in the dump, and its source or binary.
    std::string dump_stem;
    std::shared_ptr<const std::string> text;
  };
  // What the layer reported from inside a call that has not returned yet.
  struct EnqueuedCommand {
    uint64_t id = 0;
    uint64_t time_ns = 0;
  };

  Object& Create(const ClCall& call, uint64_t handle);
  // Returns an empty object for a handle that was made before the trace began.
  const Object& Find(const ClCall& call, uint64_t handle) const;
  std::shared_ptr<const std::string> KeepText(std::string text);

  DetailWriter DetailsOf(ClCall& call) const { return {writes_json_, call.details}; }
  void OnLaunch(const ClCaptures& values, ClCall& call);
  void OnTransfer(const ClCaptures& values, ClCall& call);
  void OnCreateProgram(const ClCaptures& values, ClCall& call);
  void SaveProgram(const pb::Field& field, const Value& value, Object& program, ClCall& call);
  void OnBuildOrLink(const ClCaptures& values, ClCall& call);
  void OnCreateOrCloneKernel(const ClCaptures& values, ClCall& call);
  void OnCreateKernels(const ClCaptures& values, ClCall& call);
  void OnQueryKernelName(const ClCaptures& values, const ClCall& call);
  void OnRetainOrRelease(const ClCaptures& values, const ClCall& call);
  void AddOutcome(const ClCaptures& values, std::optional<int32_t> error, ClCall& call);
  void TakeEnqueuedCommand(ClCall& call);

  const pb::Header& header_;
  const bool writes_json_;
  // These two have an entry for each probe.
  std::vector<ClCallKind> kinds_;
  std::vector<ClCaptures::Index> indexes_;
  ProgramDump dump_;
  // This must outlive objects_, whose texts subtract from it as they are freed.
  size_t kept_text_bytes_ = 0;
  std::map<IdInProcess, Object> objects_;
  std::map<IdInProcess, EnqueuedCommand> enqueued_by_thread_;
  uint64_t launches_ = 0;
  uint64_t first_launch_ns_ = 0;
};

}  // namespace pmud
