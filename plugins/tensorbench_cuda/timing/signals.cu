// With these kernels, the host holds a stream back and reads the SM clock.
// Their arguments point into host memory, which both sides can read at any time.

using Word = unsigned long long;

__device__ inline Word nanoseconds() {
  Word now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ inline unsigned multiprocessor() {
  unsigned id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

// Spins until the host opens the gate. It gives up after `timeout` nanoseconds, because work that
// waits for the GPU would never let the host open it.
extern "C" __global__ void gate(const volatile Word* open, volatile Word* timed_out, Word timeout) {
  const Word started = nanoseconds();
  while (!*open) {
    if (nanoseconds() - started > timeout) {
      *timed_out = 1;
      return;
    }
  }
}

// Records the time and the cycle count, from which the host works out the SM clock.
// Each multiprocessor counts its own cycles, so a block is sent to each and only the first answers.
extern "C" __global__ void tensorbench_stamp(volatile Word* time_and_cycles) {
  if (multiprocessor() != 0) return;
  // The timer may tick only once a microsecond, so read the cycles right at a tick.
  const Word before = nanoseconds();
  Word tick;
  do {
    tick = nanoseconds();
  } while (tick == before);
  const Word cycles = clock64();
  time_and_cycles[0] = tick;
  time_and_cycles[1] = cycles;
}
