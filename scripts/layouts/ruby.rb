# Prints where this Ruby keeps what its installed headers leave out. It finds each field in its own
# memory, as the only word that has a value which Ruby's reflection gives. It stops at any doubt.
require "json"
require "objspace"

MEMORY = File.open("/proc/self/mem", "rb")
FIRST_LINE = 7777
# As in lib/runtimes/ruby/layout.h.
IS_LOCAL, IS_ENTRY, IS_C_FUNCTION = 0x02, 0x20, 0x80
FRAME_KIND_MASK, FRAME_KIND_PLACEHOLDER, INTERNAL_KIND_MASK = 0x7fff0001, 0x79990001, 0xf01f

def read(address, size, format)
  MEMORY.pread(size, address).unpack1(format) || 0
rescue SystemCallError, EOFError, RangeError
  0
end

def word(address) = read(address, 8, "Q")
def int(address) = read(address, 4, "L")
def dump(object) = JSON.parse(ObjectSpace.dump(object))
def address(object) = dump(object)["address"].hex
def offsets(size, step = 8) = (0...size).step(step).to_a
def check(what, truth) = truth || abort("#{RUBY_VERSION}: #{what} is not as expected")

def only(what, candidates, &test)
  found = candidates.select(&test)
  check("#{what} (found #{found})", found.size == 1)
  found[0]
end

# A method of a module, so that its owner is not the class that has it. It recurses twice, and then
# calls a block through a function in C.
module Subject
  module_eval(<<~SOURCE, __FILE__, FIRST_LINE)
    def descend(depth, &block)
      "a" =~ /a/ if depth == 2
      return descend(depth - 1, &block) if depth > 0
      catch(&block)
    end
  SOURCE
end

def code_address(code)
  references = dump(code)["references"].map(&:hex)
  only("an instruction sequence", references) { |object| word(object) & 0x1f == 0x1a }
end

def measure_body(layout)
  # Only a block's label differs from its base label.
  block = RubyVM::InstructionSequence.of(proc {})
  code = code_address(block)
  layout[:code_body], layout[:body_label] = only("the label", offsets(40).product(offsets(160))) do |a, b|
    word(word(code + a) + b) == address(block.label)
  end

  method = RubyVM::InstructionSequence.of(Subject.instance_method(:descend))
  body = word(code_address(method) + layout[:code_body])
  size = method.to_a.last.grep(Array).sum(&:size)
  layout[:body_size] = only("the size", offsets(16, 4)) { |at| int(body + at) == size }
  lines = layout[:body_lines] = only("the lines", offsets(160)) { |at| int(word(body + at)) == FIRST_LINE + 1 }
  # One entry for each line of a program with an instruction a line.
  program = RubyVM::InstructionSequence.compile("[self,\nself,\nself]", "a", "b", FIRST_LINE)
  short = word(code_address(program) + layout[:code_body])
  entries = word(short + lines)
  layout[:line_size] = offsets(32, 4).find { |at| int(entries + at) == FIRST_LINE + 1 }
  count = (0..).find { |i| !int(entries + i * layout[:line_size]).between?(FIRST_LINE, FIRST_LINE + 2) }
  after = offsets(32).map { |at| lines + at }
  layout[:body_line_count] = only("the count of lines", after) { |at| int(short + at).between?(3, count) }
  layout[:body_line_index] = only("the index of lines", after) do |at|
    word(word(short + at)) & 0x1fffff == 1 | 2 << 7 | 3 << 14
  end
  layout[:body_path], layout[:array_items] = only("the paths", offsets(160).product(offsets(24))) do |a, b|
    word(word(short + a) + b) == address(program.path)
  end
  [code_address(method), body, size]
end

# The context starts with its stack, that stack's size in words, and the innermost frame.
def stack_end
  structures = offsets(40).map { |at| word(address(Thread.current) + at) }
  contexts = structures.product(offsets(128)).map { |thread, at| word(thread + at) }.uniq
  words = RubyVM::DEFAULT_PARAMS[:thread_vm_stack_size] / 8
  context = only("the context", contexts) do |at|
    word(at + 8) == words && (word(at + 16) - word(at)).between?(0, words * 8)
  end
  word(context) + words * 8
end

# While Subject#descend runs.
def measure_frames(layout, code, body, size)
  last = stack_end
  inner, middle, outer = offsets(1024).map { |at| last - 1024 + at }.select { |at| word(at) == code }
  frame_size = layout[:frame_size] = middle - inner
  layout[:frame_code] = (inner - last) % frame_size
  inner, outer = [inner, outer].map { |at| at - layout[:frame_code] }
  layout[:frame_position], layout[:body_instructions] = only("the position", offsets(frame_size).product(offsets(64))) do |a, b|
    word(body + b) > 0xffff && (word(inner + a) - word(body + b)).between?(8, size * 8)
  end
  environment = layout[:frame_environment] = only("the environment", offsets(frame_size)) do |at|
    word(word(last - frame_size + at)) & FRAME_KIND_MASK == FRAME_KIND_PLACEHOLDER
  end
  flags = ->(frame) { word(word(frame + environment)) & (1 | IS_LOCAL | IS_ENTRY | IS_C_FUNCTION) }
  check("a method's frame", flags[inner] == 1 | IS_LOCAL)
  check("a C function's frame", flags[inner - frame_size] == 1 | IS_LOCAL | IS_C_FUNCTION)
  check("a block's frame", flags[inner - 2 * frame_size] == 1 | IS_ENTRY)

  method, variables = [inner, outer].map { |frame| word(word(frame + environment) - 16) }
  layout[:kind_method] = word(method) & INTERNAL_KIND_MASK
  layout[:kind_variables] = word(variables) & INTERNAL_KIND_MASK
  layout[:variables_method] = only("the method behind $~", offsets(40)) { |at| word(variables + at) == method }
  layout[:method_owner] = only("the owner", offsets(40)) { |at| word(method + at) == address(Subject) }
end

# Before 3.3 a class has these among its variables.
def measure_class(layout)
  return if RUBY_VERSION < "3.3"
  singleton = address(Subject.singleton_class)
  layout[:class_path] = only("a class's name", offsets(160)) { |at| word(address(Subject) + at) == address(Subject.name) }
  layout[:class_attached] = only("a singleton's object", offsets(160)) { |at| word(singleton + at) == address(Subject) }
end

GC.disable
layout = {}
method = measure_body(layout)
Object.new.extend(Subject).descend(2) { measure_frames(layout, *method) }
measure_class(layout)
puts JSON.generate(layout)
