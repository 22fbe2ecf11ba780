# Does one thing in each of many stacks, and prints what `caller` says of them, as JSON.
#
# Usage: ruby_scenes.rb [SCENE...]. It prints a line, and starts when it has read one.

require "json"

TURN = 0.03 # Seconds of CPU time, or of sleep, in one scene.
DEFINED = File.read(__FILE__, encoding: "UTF-8").scan(/def (?:self\.)?([[:word:]]+)/).flatten
TRUTHS = {}

# Notes the caller's stack. Being an argument, it is on the same line as the scene's work.
# `caller` gives a function in C the place of its caller, so those are told by their names.
def here(scene, value = TURN)
  frames = caller_locations.select { DEFINED.include?(_1.base_label) || _1.label =~ /^(block|<)/ }
  frames.reject! { _1.path.start_with?("<internal:") }
  TRUTHS[scene] = frames.map { [_1.label, File.basename(_1.path), _1.lineno] }
  value
end

def spin(seconds)
  last = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
  while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < last
    i = 0
    i += 1 while i < 5000
  end
end

module Shop
  module Discount
    def discount
      "a" =~ /a/ # Puts $~ between the frame and its method.
      spin(here("module"))
    end

    def either(scene) = spin(here(scene))
    module_function :either
  end

  class Cart
    include Discount

    def self.open = spin(here("singleton"))
    def total = spin(here("method"))
    def both = either("instance side")

    def blocks
      [1].each do
        1.times { spin(here("blocks")) }
      end
    end

    def closure = -> { spin(here("closure")) }
  end
end

def methods_of_classes
  Shop::Cart.open
  cart = Shop::Cart.new
  cart.total
  cart.discount
  cart.both
  Shop::Discount.either("module side")
  cart.blocks
  cart.closure.call
  Class.new { def nameless = spin(here("nameless class")) }.new.nameless
end

def recursion(depth = 300)
  return recursion(depth - 1) if depth.odd?
  return recursion(depth - 1) if depth > 0
  spin(here("recursion"))
end

def größe_einer_methode_mit_einem_namen_der_nicht_in_ein_kleines_objekt_passt = spin(here("name"))
alias long_name größe_einer_methode_mit_einem_namen_der_nicht_in_ein_kleines_objekt_passt

# Its last line is in the third block of the index of lines.
def far_lines
  eval("def far_away(x)\n#{"x += 1\n" * 150}spin(here('far_lines'))\nend", binding, "far.rb", 70_000)
  far_away(0)
end

def compare
  spin(here("sort"))
  0
end

# The C library's qsort_r() calls back.
def sorting = [1, 2].sort { compare }

class Item
  def to_json(*)
    spin(here("callback"))
    "0"
  end
end

# The extension's generator calls back.
def callback = JSON::State.new.generate([Item.new])

def in_thread = spin(here("thread"))
def thread = Thread.new { in_thread }.join

def in_fiber
  Fiber.yield
  spin(here("fiber"))
end

def after_fiber = spin(here("after fiber"))

def fiber
  fiber = Fiber.new { in_fiber }
  2.times { fiber.resume }
  after_fiber
end

def in_child = spin(here("fork"))

def forked
  reader, writer = IO.pipe
  pid = fork do
    in_child
    writer.puts(TRUTHS["fork"].to_json)
    exit!
  end
  TRUTHS["fork"] = JSON.parse(reader.gets)
  Process.wait(pid)
end

def shares
  10.times do
    spin(here("three quarters", TURN * 0.75))
    spin(here("a quarter", TURN * 0.25))
  end
end

def abyss(depth = 3000) = depth > 0 ? abyss(depth - 1) : spin(TURN)

def nap = sleep(here("wait"))

def hot(count)
  i = 0
  i += 1 while i < count
  spin(here("jit", 0.001))
end

def jit = 100.times { hot(20_000) }

# Three threads sleep until the input ends.
def asleep
  queue = Queue.new
  Thread.new { queue.pop(here(Thread.current.native_thread_id, false)) }
  Thread.new { Fiber.new { sleep(here(Thread.current.native_thread_id, 999)) }.resume }
  Thread.pass until TRUTHS.size == 2
  here(Process.pid); puts(TRUTHS.to_json); $stdin.read
  exit!
end

all = %w[methods_of_classes recursion long_name far_lines sorting callback thread fiber forked shares nap]
$stdout.sync = true
puts "ready"
$stdin.gets
(ARGV.empty? ? all : ARGV).each { send(_1) }
puts TRUTHS.to_json
$stdin.read
