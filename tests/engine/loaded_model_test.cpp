#include "engine/loaded_model.h"

#include "engine/formats/synth/encoder.h"
#include "kernels/cpu/execute.h"
#include "sim/profiles/profiles.h"
#include "tests/support/simulated_hardware.h"

namespace varve {
namespace {

// A tiny dense model on a simulated GPU.
class Loading : public testing::Test, private DeviceProvider {
 protected:
  enum class Verdict { loaded, try_again, failed_for_good };

  Loading() {
    pc.run([&](Runtime& runtime, DeviceProvider&) {
      const synth::Recipe recipe = synth::tiny(synth::Architecture::qwen35, 256);
      options.model = must(synth::write_model(runtime.files(), "/model.gguf", recipe));
      must(synth::write_encoder(runtime.files(), "/mmproj.gguf", recipe));
    });
  }
  ~Loading() override { EXPECT_EQ(pc.violations(), ""); }

  Verdict load() {
    Verdict verdict = Verdict::loaded;
    pc.run([&](Runtime& runtime, DeviceProvider& devices) {
      devices_ = &devices;
      const auto memory = must(runtime.allocate(wire::kProgressBytes));
      wire::ProgressWriter progress(memory->bytes());
      LoadedModel model;
      const Status status = model.load({runtime, progress, 20s}, *this, options);
      if (status.ok()) return;
      EXPECT_TRUE(fails_with(status, ErrorCode::out_of_memory, "the model needs"));
      verdict = model.failed_for_good() ? Verdict::failed_for_good : Verdict::try_again;
    });
    return verdict;
  }

  SimulatedHardware pc{
      {.profile = must(sim::find_profile("small")), .mode = sim::DeviceMode::shape}};
  EngineOptions options{.max_context = 256, .vram_reserve_mib = 0};
  std::vector<DeviceRequest> opened;

 private:
  Result<std::unique_ptr<Device>> open(const DeviceRequest& request) override {
    opened.push_back(request);
    return devices_->open(request);
  }

  DeviceProvider* devices_ = nullptr;
};

TEST_F(Loading, ALimitThatIsTooSmallByAnyAmountIsNotWorthAnotherTry) {
  for (options.vram_limit_mib = 8; options.vram_limit_mib < 64; ++options.vram_limit_mib) {
    const Verdict verdict = load();
    if (verdict == Verdict::loaded) break;
    EXPECT_EQ(verdict, Verdict::failed_for_good) << options.vram_limit_mib << " MiB";
  }
  EXPECT_THAT(options.vram_limit_mib, testing::AllOf(testing::Gt(8), testing::Lt(64)));
}

TEST_F(Loading, MemoryThatAnotherProgramHoldsIsWorthAnotherTry) {
  options.vram_limit_mib = 64;
  pc.hardware.set_other_vram_use(0, 1004 * kMiB);
  EXPECT_EQ(load(), Verdict::try_again);
  pc.hardware.set_other_vram_use(0, 0);
  EXPECT_EQ(load(), Verdict::loaded);
}

TEST_F(Loading, TheCpuThatEncodesPicturesBesideAGpuKeepsToTheChosenInstructions) {
  options.mmproj = "/mmproj.gguf";
  options.cpu_isa = cpu::Isa::scalar;
  ASSERT_EQ(load(), Verdict::loaded);
  EXPECT_EQ(opened.back().kind, DeviceKind::cpu);
  EXPECT_EQ(opened.back().isa, cpu::Isa::scalar);
}

}  // namespace
}  // namespace varve
