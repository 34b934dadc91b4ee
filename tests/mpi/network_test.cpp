// mpi::Network against the float64 reference, on however many ranks the program has.
#include <cstdlib>
#include <string>

#include "mpi/distributed.hpp"
#include "mpi/models.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("The headline operators, a strided pool and a U-Net are exact on any blocks") {
  for (const Model& model : usual_models()) {
    check(model);
    for (std::uint64_t seed = 0; seed < 3; ++seed) check(model, {random_block(model, seed)});
  }
}

TEST_CASE("Strides and pools cross the edges of uneven blocks") {
  const Model model = strided_with_pool();
  for (std::size_t along = 0; along < 3; ++along) check(model, {slab(model, along, {0, 3, 9, 10})});
}

TEST_CASE("An output as large as the input is owned as the input is") {
  const Model& model = usual_models().back();
  const Box block = slab(model, 1, {0, 3, 4, 9});
  const Box box = check(model, {block}).boxes[0];
  CHECK(box.start == Shape{0, 0, 0, block.start[1], 0});
  CHECK(box.extents == Shape{1, 3, 14, block.extents[1], 12});
}

TEST_CASE("A halo comes from several ranks, in every padding mode") {
  for (const std::string mode : {"zeros", "reflect", "replicate", "circular"}) {
    INFO(mode);
    const Model model = two_layers({1, 2, 6, 7, 8}, 3, mode, 4);
    for (std::size_t along = 0; along < 3; ++along)
      check(model, {slab(model, along, {0, 1, 2, 3})});
    check(model, {random_block(model, 5)});
  }
}

TEST_CASE("Ranks may have no voxels") {
  const Model& model = usual_models().back();
  check(model, {slab(model, 0, {0, 0, 5, 5})});
  check(model, {slab(model, 2, {0})});
  check(two_layers({1, 2, 1, 1, 2}, 3, "circular"));
}

TEST_CASE("The interior and its shell make up a large block") {
  Model model;
  const Problem layer{.out_channels = 1, .padding = 1, .padding_mode = "circular"};
  const int normalised = model.norm(model.layer(model.input({1, 1, 42, 40, 144}), layer), 0);
  model.output(model.layer(normalised, layer));
  model.output(model.steps(normalised, {{.op = "max", .over = "dhw"}}));
  const Box quarter{{0, rank_in() / 2 * 20, rank_in() % 2 * 72}, {42, 20, 72}};
  const RankRun run = check(model, {ranks_in() == 4 ? quarter : slab(model, 0, {0, 14, 28})});
  if (ranks_in() == 1) {
    CHECK_THAT(run.description, !contains("shell"));
  } else {
    CHECK_THAT(run.description, contains(ranks_in() == 4 ? "a shell of 4" : "a shell of 2"));
  }
}

TEST_CASE("A strided layer with a pool has an interior too") {
  const Model model = model_of({.input = {1, 1, 67, 6, 9},
                                .stride = 2,
                                .padding = 1,
                                .tail = {{.op = "max_pool3d", .kernel_size = 2}}});
  const RankRun run = check(model, {slab(model, 0, {0, 17, 32, 50})});
  // The windows of the first rank end at plane 20.
  if (ranks_in() > 1 && rank_in() == 0) CHECK_THAT(run.description, contains("a shell of 1"));
}

TEST_CASE("Only the halos are sent") {
  const Model model = two_layers({1, 2, 12, 5, 6}, 3, "zeros");
  const int neighbours = (rank_in() > 0 ? 1 : 0) + (rank_in() + 1 < ranks_in() ? 1 : 0);
  constexpr std::size_t plane_bytes = sizeof(float) * 2 * 5 * 6;
  CHECK(check(model, {slab(model, 0, {0, 3, 6, 9})}).halo_bytes == 2 * neighbours * plane_bytes);
}

TEST_CASE("Views may have any strides") {
  const Model& model = usual_models().back();
  const Model periodic = two_layers({2, 2, 6, 7, 8}, 3, "circular");
  for (const Layout layout :
       {Layout::left, Layout::channels_last, Layout::ghost_cells, Layout::every_other}) {
    const Setup common{.input = layout, .output = layout, .operands = layout};
    check(model, {random_block(model, 1), common, layout == Layout::channels_last});
    check(periodic, {.common = common});
  }
}

TEST_CASE("With a declared layout, a value lies in its output unless it is read meanwhile") {
  Model model;
  const int x = model.input({1, 24, 6 * ranks_in(), 12, 12});
  const int layer = model.layer(x, {.out_channels = 24, .padding = 1});
  const int normed = model.norm(layer, 0, {{.op = "leaky_relu"}});
  bool fits_output = false;
  SECTION("a norm") {
    model.output(normed);
    fits_output = true;
  }
  SECTION("a norm and a residual") {
    model.output(model.steps(normed, {{.op = "add", .by = "other"}}, x));
    fits_output = true;
  }
  SECTION("a transposed operand") {
    const int turned = model.move({layer}, {.op = "transpose", .order = {0, 1, 2, 4, 3}});
    model.output(model.steps(normed, {{.op = "add", .by = "other"}}, turned));
  }
  SECTION("a pool") {
    model.output(
        model.steps(normed, {{.op = "max_pool3d", .kernel_size = 3, .stride = 1, .padding = 1}}));
  }
  SECTION("a layer") { model.output(model.layer(normed, {.out_channels = 24, .kernel = 1})); }
  SECTION("two outputs") {
    model.output(normed);
    model.output(model.norm(layer, 0, {{.op = "tanh"}}));
  }
  for (const Layout layout : {Layout::right, Layout::left}) {
    const Setup common{.input = layout, .output = layout};
    const Box own{{6 * rank_in(), 0, 0}, {6, 12, 12}};
    const RankRun apart = check(model, {.block = own, .common = common, .channels_last = false});
    const RankRun declared = check(
        model,
        {.block = own, .common = common, .channels_last = false, .declares_output_layout = true});
    INFO(declared.description);
    if (fits_output) CHECK(declared.memory_bytes < apart.memory_bytes);
    check(model,
          {.block = random_block(model, 1), .common = common, .declares_output_layout = true});
  }
}

TEST_CASE("Every element type and mode keeps its bound") {
  for (const Precision precision : {Precision::float64, Precision::float16, Precision::bfloat16})
    check(small_unet(precision));
  const Model& model = usual_models().back();
  const std::size_t wide = check(model).halo_bytes;
  const std::size_t narrow = check(model, {.common = {.math = Math::fp16}}).halo_bytes;
  if (ranks_in() > 1) CHECK(narrow < wide * 2 / 3);
}

TEST_CASE("Values that lack some axes of the volume, or all") {
  Model model;
  const int x = model.layer(model.input({2, 2, 9, 8, 10}), {.out_channels = 3, .padding = 1});
  const int plane = model.input({1, 3, 1, 8, 10});
  const int mask = model.constant({1, 1, 9, 8, 10});
  const int sum = model.steps(model.steps(x, {{.op = "add", .by = "other"}}, plane),
                              {{.op = "multiply", .by = "other"}}, mask);
  model.output(model.steps(sum, {{.op = "mean", .over = "d"}}));
  model.output(model.steps(sum, {{.op = "softmax", .over = "dhw"}}));
  model.output(model.linear(model.steps(sum, {{.op = "logsumexp", .over = "dhw"}}), 4));
  model.output(model.linear(model.move({sum}, {.op = "reshape", .shape = {2, 2160}}), 4));
  check(model);
  for (std::uint64_t seed = 0; seed < 3; ++seed) check(model, {random_block(model, seed)});
}

TEST_CASE("Halos can go through the host") {
  const char* const before = std::getenv("VOXFUSE_MPI_BUFFERS");
  const std::string restored = before ? before : "";
  setenv("VOXFUSE_MPI_BUFFERS", "host", 1);
  for (const Model& model : usual_models())
    CHECK_THAT(check(model).description, contains("through the host"));
  setenv("VOXFUSE_MPI_BUFFERS", restored.c_str(), 1);
}

TEST_CASE("Two communicators run two networks at once, apart from the caller's messages") {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank_in() % 2, -rank_in(), &half);
  int received = 0;
  MPI_Request pending = MPI_REQUEST_NULL;
  MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &pending);
  check(usual_models()[2 + rank_in() % 2], {.communicator = half});
  const int sent = 7;
  MPI_Send(&sent, 1, MPI_INT, rank_in(half), 0, half);
  MPI_Wait(&pending, MPI_STATUS_IGNORE);
  CHECK(received == sent);
  MPI_Comm_free(&half);
}

TEST_CASE("Random graphs on random blocks") {
  const char* const wanted = std::getenv("VOXFUSE_TEST_SEEDS");
  const std::uint64_t seeds = wanted ? std::stoull(wanted) : 60;
  for (std::uint64_t count = 0; count < seeds; ++count) {
    const std::uint64_t seed = 4 * count + ranks_in();
    INFO("seed " << seed);
    const Model model = random_model(seed, Precision::float64);
    check(model, {.block = count % 3 == 0 ? std::nullopt : std::optional(random_block(model, seed)),
                  .declares_output_layout = count % 2 == 0});
  }
}

}  // namespace
}  // namespace voxfuse::test
