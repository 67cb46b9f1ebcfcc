// Streams, events and captured graphs. A graph is the list of what was queued, which is one of its valid orders.
#include <algorithm>
#include <chrono>

#include "sim/hip/runtime.hpp"

using namespace ulpgate::sim;

namespace {

using Graph = std::vector<Operation>;

struct Capture {
  hipStream_t origin;
  hipStreamCaptureMode mode;
  bool blocks_null_stream;
  Graph graph{};
  bool is_open = true, is_spoiled = false;
};

// A stream or an event, which belongs to a capture until that ends.
struct Member {
  std::shared_ptr<Capture> joined{};

  Capture* capture() const { return joined && joined->is_open ? joined.get() : nullptr; }
};

struct Queue;

// The point in a stream's held work at which `position` steps are done.
struct Mark {
  std::shared_ptr<Queue> queue{};
  uint64_t position = 0;

  bool is_reached() const;
};

struct Step {
  Operation operation;  // empty for a wait
  Mark awaited{};
};

struct Queue {
  std::deque<Step> steps;
  uint64_t done = 0;
};

bool Mark::is_reached() const { return !queue || queue->done >= position; }

struct Stream : Member {
  unsigned flags = 0;
  std::shared_ptr<Queue> held = std::make_shared<Queue>();

  Mark end() const { return {held, held->done + held->steps.size()}; }
};

struct Event : Member {
  std::optional<std::chrono::steady_clock::time_point> time{};
  Mark mark{};
};

struct StreamState {
  Stream null_stream, per_thread_stream;
  Handles<hipStream_t, Stream> streams;
  Handles<hipEvent_t, Event> events;
  Handles<hipGraph_t, Graph> graphs;
  Handles<hipGraphExec_t, Graph> instances;
  std::vector<std::shared_ptr<Capture>> open_captures;
  bool holds = false;
  std::vector<Stream> busy;  // those that may hold work, which outlives its stream
};

StreamState& stream_state() {
  static StreamState& instance = *new StreamState;
  return instance;
}

Stream& find(hipStream_t stream) {
  if (stream == nullptr) return stream_state().null_stream;
  return stream == hipStreamPerThread ? stream_state().per_thread_stream : stream_state().streams[stream];
}

[[noreturn]] void spoil(Capture& capture, hipError_t error) {
  capture.is_spoiled = true;
  throw HipError{error};
}

// One step for each stream that the mark waits for, and then one for its own. A wait points back in time, so this ends.
void take_turn(const Mark& mark) {
  if (mark.is_reached()) return;
  Queue& queue = *mark.queue;
  std::map<Queue*, Mark> awaited;
  for (uint64_t i = 0; i < mark.position - queue.done; ++i) {
    const Mark& other = queue.steps[i].awaited;
    if (!other.is_reached()) awaited.try_emplace(other.queue.get(), other);
  }
  for (const auto& [key, other] : awaited) take_turn(other);
  if (mark.is_reached() || !queue.steps.front().awaited.is_reached()) return;
  const Operation operation = std::move(queue.steps.front().operation);
  queue.steps.pop_front();
  ++queue.done;
  if (operation) operation();
}

void finish(const Mark& mark) {
  while (!mark.is_reached()) take_turn(mark);
}

// Of the streams that have none of these flags.
void finish_streams(unsigned flags) {
  const auto has_work = [&](const Stream& stream) {
    return (stream.flags & flags) == 0 && !stream.held->steps.empty();
  };
  while (std::ranges::any_of(stream_state().busy, has_work)) {
    for (const Stream& stream : std::vector(stream_state().busy)) {
      if (has_work(stream)) take_turn(stream.end());
    }
  }
  std::erase_if(stream_state().busy, [](const Stream& stream) { return stream.held->steps.empty(); });
}

// The null stream is never held: it waits for every blocking stream.
void hold_or_run(hipStream_t handle, Step step) {
  if (stream_state().holds && handle != nullptr) {
    const Stream& stream = find(handle);
    if (std::ranges::count(stream_state().busy, stream.held, &Stream::held) == 0) stream_state().busy.push_back(stream);
    stream.held->steps.push_back(std::move(step));
    return;
  }
  finish_streams(hipStreamNonBlocking);
  finish(step.awaited);
  if (step.operation) step.operation();
}

}  // namespace

void ulpgate::sim::hold_streams(int32_t holds) {
  static_cast<void>(entry_point([&] {
    stream_state().holds = holds != 0;
    finish_all_streams();
  }));
}

void ulpgate::sim::finish_stream(hipStream_t stream) {
  stream == nullptr ? finish_streams(hipStreamNonBlocking) : finish(find(stream).end());
}

void ulpgate::sim::finish_all_streams() { finish_streams(0); }

void ulpgate::sim::enqueue(hipStream_t stream, const Operation& operation) {
  if (Capture* capture = find(stream).capture()) {
    require(!capture->is_spoiled, hipErrorStreamCaptureInvalidated);
    capture->graph.push_back(operation);
    return;
  }
  for (const auto& capture : stream_state().open_captures) {
    if (stream == nullptr && capture->blocks_null_stream) spoil(*capture, hipErrorStreamCaptureImplicit);
  }
  hold_or_run(stream, {operation});
}

void ulpgate::sim::forbid_in_capture() {
  for (const auto& capture : stream_state().open_captures) {
    if (capture->mode != hipStreamCaptureModeRelaxed) spoil(*capture, hipErrorStreamCaptureUnsupported);
  }
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return entry_point([&] { out(stream) = stream_state().streams.add({{}, flags}); });
}
hipError_t hipStreamCreate(hipStream_t* stream) { return hipStreamCreateWithFlags(stream, hipStreamDefault); }
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int /*priority*/) {
  return hipStreamCreateWithFlags(stream, flags);
}
hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  for (int* priority : {least, greatest}) {
    if (priority != nullptr) *priority = 0;
  }
  return hipSuccess;
}
hipError_t hipStreamDestroy(hipStream_t stream) {
  return entry_point([&] { stream_state().streams.remove(stream); });
}
hipError_t hipStreamGetFlags(hipStream_t stream, unsigned* flags) {
  return entry_point([&] { out(flags) = find(stream).flags; });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return entry_point([&] {
    if (Capture* capture = find(stream).capture()) spoil(*capture, hipErrorStreamCaptureUnsupported);
    finish_stream(stream);
    runtime().synchronize();
  });
}
hipError_t hipStreamQuery(hipStream_t stream) { return hipStreamSynchronize(stream); }

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* context, unsigned /*flags*/) {
  return entry_point([&] {
    require(callback != nullptr);
    enqueue(stream, [=] { callback(stream, runtime().fault, context); });
  });
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned /*flags*/) {
  return entry_point([&] {
    Stream& waiting = find(stream);
    if (stream_state().events[event].capture() != nullptr) waiting.joined = stream_state().events[event].joined;
    if (waiting.capture() == nullptr) hold_or_run(stream, {nullptr, stream_state().events[event].mark});
  });
}

hipError_t hipEventCreate(hipEvent_t* event) {
  return entry_point([&] { out(event) = stream_state().events.add({}); });
}
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned /*flags*/) { return hipEventCreate(event); }
hipError_t hipEventDestroy(hipEvent_t event) {
  return entry_point([&] { stream_state().events.remove(event); });
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return entry_point([&] {
    if (stream == nullptr) finish_stream(stream);
    stream_state().events[event] = {{find(stream).joined}, std::chrono::steady_clock::now(), find(stream).end()};
  });
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  return entry_point([&] {
    if (Capture* capture = stream_state().events[event].capture()) spoil(*capture, hipErrorStreamCaptureUnsupported);
    finish(stream_state().events[event].mark);
    runtime().synchronize();
  });
}
hipError_t hipEventQuery(hipEvent_t event) { return hipEventSynchronize(event); }

// The simulator's own time, which says nothing about a GPU's.
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  return entry_point([&] {
    const auto first = stream_state().events[start].time, second = stream_state().events[stop].time;
    require(first && second, hipErrorInvalidHandle);
    out(milliseconds) = std::chrono::duration<float, std::milli>(*second - *first).count();
  });
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return entry_point([&] {
    require(stream != nullptr, hipErrorStreamCaptureUnsupported);
    Stream& captured = find(stream);
    require(captured.capture() == nullptr, hipErrorIllegalState);
    captured.joined = std::make_shared<Capture>(Capture{stream, mode, (captured.flags & hipStreamNonBlocking) == 0});
    stream_state().open_captures.push_back(captured.joined);
  });
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return entry_point([&] {
    out(graph) = nullptr;
    Capture* capture = find(stream).capture();
    require(capture != nullptr && capture->origin == stream, hipErrorIllegalState);
    capture->is_open = false;
    std::erase(stream_state().open_captures, find(stream).joined);
    require(!capture->is_spoiled, hipErrorStreamCaptureInvalidated);
    *graph = stream_state().graphs.add(std::move(capture->graph));
  });
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  return entry_point([&] {
    const Capture* capture = find(stream).capture();
    out(status) = capture == nullptr    ? hipStreamCaptureStatusNone
                  : capture->is_spoiled ? hipStreamCaptureStatusInvalidated
                                        : hipStreamCaptureStatusActive;
  });
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* instance, hipGraph_t graph, unsigned long long /*flags*/) {
  return entry_point([&] { out(instance) = stream_state().instances.add(stream_state().graphs[graph]); });
}
hipError_t hipGraphInstantiate(hipGraphExec_t* instance, hipGraph_t graph, hipGraphNode_t* /*error_node*/,
                               char* /*log*/, size_t /*log_bytes*/) {
  return hipGraphInstantiateWithFlags(instance, graph, 0);
}

hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream) {
  return entry_point([&] {
    for (const Operation& operation : stream_state().instances[instance]) enqueue(stream, operation);
  });
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  return entry_point([&] { stream_state().graphs.remove(graph); });
}
hipError_t hipGraphExecDestroy(hipGraphExec_t instance) {
  return entry_point([&] { stream_state().instances.remove(instance); });
}
