#include "engine/engine.h"

#include <new>

#include "engine/loaded_model.h"
#include "engine/server_link.h"
#include "engine/worker.h"

namespace varve {
namespace {

constexpr int kExitFailed = 1;

class Engine {
 public:
  Engine(Runtime& runtime, ParentLink parent)
      : runtime_(runtime),
        shared_(std::move(parent.shared)),
        progress_(shared_.front()->bytes()),
        link_(runtime, std::move(parent.link)) {}

  // Until the server asks it to stop, or has gone.
  Status run(DeviceProvider& devices) {
    VARVE_TRY(link_.start_reading());
    VARVE_ASSIGN(const wire::ToEngine first, link_.receive(runtime_.within(60s, "the options")));
    const auto* configure = std::get_if<wire::Configure>(&first);
    if (configure == nullptr) return {};

    const EngineOptions& options = configure->options;
    const Watch watch{runtime_, progress_, from_seconds(options.device_timeout_s)};
    VARVE_TRY(model_.load(watch, devices, options));
    const DeviceInfo& device = model_.device().info();
    VARVE_TRY(send(wire::Ready{device.name, !device.is_cpu}));
    const Status served = serve();
    return served.ok() || served.is(ErrorCode::closed) ? model_.settle() : served;
  }

  // Says what was observed and exits. Unwinding would free buffers that the device may still use.
  void fail(const Error& error) {
    model_.abort_waits();
    if (!send(wire::Fatal{error, model_.failed_for_good()}).ok()) {
      runtime_.log(LogLevel::error, "the engine failed: " + error.message);
    }
    runtime_.exit_now(kExitFailed);
  }

 private:
  Status serve() {
    Worker worker(runtime_, model_.executor(), model_.vocabulary(),
                  [this](std::span<const wire::FromEngine> news) { return link_.send(news); });
    experts::Tiers* tiers = model_.executor().tiers();
    while (true) {
      if (!worker.has_work()) progress_.enter(wire::Stage::idle);
      const Wait wait = worker.has_work()  ? runtime_.within(0s, "work")
                        : tiers != nullptr ? runtime_.within(2s, "work")
                                           : Wait::idle("work");
      Result<wire::ToEngine> message = link_.receive(wait);
      if (message.is(ErrorCode::timed_out)) {
        VARVE_TRY(worker.has_work() || tiers == nullptr ? worker.step() : tiers->while_idle());
      } else if (!message.ok() || std::holds_alternative<wire::Shutdown>(*message)) {
        progress_.enter(wire::Stage::stopping);
        return {};
      } else if (auto* submit = std::get_if<wire::Submit>(&*message)) {
        VARVE_TRY(worker.submit(std::move(*submit)));
      } else if (const auto* cancel = std::get_if<wire::Cancel>(&*message)) {
        worker.cancel(cancel->id);
      }
    }
  }

  Status send(const wire::FromEngine& message) { return link_.send({&message, 1}); }

  Runtime& runtime_;
  std::vector<std::unique_ptr<Mapping>> shared_;
  wire::ProgressWriter progress_;
  ServerLink link_;
  LoadedModel model_;
};

}  // namespace

int run_engine(Runtime& runtime, DeviceProvider& devices) {
  Result<ParentLink> parent = runtime.take_parent_link();
  if (!parent.ok() || parent->shared.empty()) {
    runtime.log(LogLevel::error, "the engine is started by 'varve serve', not by hand");
    return kExitFailed;
  }
  Engine engine(runtime, *std::move(parent));
  Status status;
  try {
    status = engine.run(devices);
  } catch (const std::bad_alloc&) {
    status = Error{ErrorCode::out_of_memory, "the engine's heap could not grow"};
  }
  if (!status.ok() && !status.is(ErrorCode::closed)) engine.fail(status.error());
  return 0;
}

}  // namespace varve
