# As nested.c.
def fourth(n) = n + 1
def third(n) = fourth(n) + 1
def second(n) = third(n) + 1
def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def first
  finish = now + 0.5
  n = 0
  second(n += 1) while n % 1000 != 0 || now < finish
end

first
