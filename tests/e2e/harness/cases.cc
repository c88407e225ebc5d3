// GoogleTest cases that do what the variable DO_<name> says. MANY=N adds N more. MAIN changes what is printed.
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

static std::string var(const std::string& name) {
  const char* value = getenv(name.c_str());
  return value ? value : "";
}

static void act(const std::string& name) {
  const std::string what = var("DO_" + name);
  if (what == "fail") FAIL() << "widths differ in " << name;
  if (what == "flake") ASSERT_NE(mkdir((var("STATE") + "/" + name).c_str(), 0777), 0);
  if (what == "list") ASSERT_EQ(system("echo vectors >>$SHARDYARD_DEPS"), 0);
  if (what == "act") ASSERT_EQ(system("act"), 0);
  if (what == "skip") GTEST_SKIP();
  if (what == "abort") fputs("about to abort\n", stderr), abort();
  if (what == "exit") exit(0);
  if (what == "status") atexit([] { _exit(3); });
  if (what == "say") printf("UVM_ERROR with no line break");
  if (what == "hang") puts("waiting for ready"), fflush(stdout), sleep(600);
  if (what == "chatter") for (;;) puts("tick"), fflush(stdout), usleep(20000);
  if (what == "seed") FAIL() << "seeds " << var("SHARDYARD_SEED") << " " << testing::UnitTest::GetInstance()->random_seed();
}

static void note(const std::string& name) {
  if (FILE* notes = fopen(var("NOTES").c_str(), "a")) fprintf(notes, "%s\n", name.c_str()), fclose(notes);
  act(name);
}

TEST(First, a) { note("a"); }
TEST(First, b) { note("b"); }
TEST(First, DISABLED_off) { note("off"); }

struct Second : testing::TestWithParam<int> {
  static void SetUpTestSuite() { act("suite"); }
};
TEST_P(Second, c) { note("c"); }
INSTANTIATE_TEST_SUITE_P(Wide, Second, testing::Values(8));

struct Added : testing::Test {
  void TestBody() override {}
};
struct Odd : Added {
  void TestBody() override { note("d"); }
};
struct World : testing::Environment {
  void SetUp() override { act("before"); }
  void TearDown() override { act("after"); }
};

int main(int argc, char** argv) {
  if (var("MAIN") == "banner") puts("Models.\n  uart");
#ifdef GTEST_FLAG_SET
  if (var("MAIN") == "brief") GTEST_FLAG_SET(brief, true);
#endif
  testing::InitGoogleTest(&argc, argv);
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  if (var("MAIN") == "mute") delete listeners.Release(listeners.default_result_printer());
  testing::AddGlobalTestEnvironment(new World);
  testing::RegisterTest("Odd<std::x>", "d -1 $'*", nullptr, nullptr, __FILE__, 1, []() -> Added* { return new Odd; });
  for (int i = atoi(var("MANY").c_str()); i > 0; i--) {
    const std::string name = std::string(150, 'n') + std::to_string(i);
    testing::RegisterTest("Many", name.c_str(), nullptr, nullptr, __FILE__, 1, [] { return new Added; });
  }
  return RUN_ALL_TESTS();
}
