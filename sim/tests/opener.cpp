// Opens each library that it is given, as Python would, and then runs program.hip from the last.
#include <dlfcn.h>

int main(int argc, char** argv) {
  void* library = nullptr;
  for (int i = 1; i < argc; ++i) {
    library = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) return 9;
  }
  return reinterpret_cast<int (*)(int)>(dlsym(library, "run_program"))(0);
}
