// ulpgate-worker: the process in which kernels run. The judge starts it, and starts another when it dies.
#include "verify/worker/script.hpp"

int main() { return ulpgate::ulpgate_serve(nullptr); }
