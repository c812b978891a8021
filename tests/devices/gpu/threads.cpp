// Runs a kernel's threads on the host, one at a time. With barriers, each thread is a coroutine.
#include <stdlib.h>
#include <ucontext.h>

struct Dimension { unsigned x; };
enum { THREADS = 256, STACK = 1 << 17, SHARED = 48 << 10 };

Dimension threadIdx, blockIdx, gridDim;
unsigned long long rows[SHARED / 8];

static ucontext_t scheduler, threads[THREADS];
static void (*kernel)(void*);
static void* words;
static unsigned finished;

static void run_to_the_end() {
  kernel(words);
  finished++;
}

void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

// False if only some of the threads reach a barrier. `flip` changes the order of the threads.
static bool run_block(unsigned flip) {
  static char* stacks = (char*)malloc(THREADS * STACK);
  for (unsigned t = 0; t < THREADS; t++) {
    getcontext(&threads[t]);
    threads[t].uc_stack = {stacks + t * STACK, 0, STACK};
    threads[t].uc_link = &scheduler;
    makecontext(&threads[t], run_to_the_end, 0);
  }
  for (finished = 0; !finished;) {
    for (unsigned t = 0; t < THREADS; t++) {
      threadIdx.x = t ^ flip;
      swapcontext(&scheduler, &threads[t ^ flip]);
    }
  }
  return finished == THREADS;
}

// Every other launch goes backward, so that a result which depends on the order shows.
extern "C" bool launch(void (*given)(void*), void* given_words, unsigned blocks, bool has_barriers) {
  static bool is_backward;
  is_backward = !is_backward;
  const unsigned flip = is_backward ? THREADS - 1 : 0;
  kernel = given, words = given_words, gridDim.x = blocks;
  for (unsigned b = 0; b < blocks; b++) {
    blockIdx.x = is_backward ? blocks - 1 - b : b;
    if (has_barriers && !run_block(flip)) return false;
    for (unsigned t = 0; t < THREADS && !has_barriers; t++) {
      threadIdx.x = t ^ flip;
      kernel(words);
    }
  }
  return true;
}
