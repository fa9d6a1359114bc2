// Clocks an exported core for the device verilator. All numbers on standard input and output are 32-bit words.
//
// Arguments: the inputs and outputs of a step, the cycles after which a step counts as stuck, the descriptor for the
// answers, and the results that the stages give in a step that runs them all.
// A request is a number of steps and their codes; the answer is each step's codes and its cycles, and then each
// stage's latest results. 0 steps is a reset, which is answered like one step, with zeros.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "Vcore.h"

static void tick(Vcore &core)
{
    core.clk = 1;
    core.eval();
    core.clk = 0;
}

int main(int, char **arguments)
{
    const size_t inputs = std::strtoul(arguments[1], nullptr, 10), outputs = std::strtoul(arguments[2], nullptr, 10);
    const uint32_t patience = std::strtoul(arguments[3], nullptr, 10);
    // The core's own messages go to standard output, so the answers have a descriptor of their own.
    FILE *const answers = fdopen(std::atoi(arguments[4]), "wb");
    std::vector<uint32_t> results(std::strtoul(arguments[5], nullptr, 10));
    Vcore core;
    core.clk = 0;
    core.out_ready = 1;

    for (uint32_t steps; std::fread(&steps, sizeof steps, 1, stdin) == 1;) {
        std::vector<uint32_t> codes(steps * inputs), answer;
        if (std::fread(codes.data(), sizeof(uint32_t), codes.size(), stdin) != codes.size()) return 1;
        if (steps == 0) {
            core.rst = 1;
            core.eval();
            tick(core);
            core.rst = 0;
            answer.resize(outputs + 1);
            results.assign(results.size(), 0);
        }
        for (size_t step = 0; step < steps; ++step) {
            uint32_t cycles = 0;
            for (size_t sent = 0, received = 0, made = 0; received < outputs; tick(core)) {
                core.in_valid = sent < inputs;
                core.in_data = sent < inputs ? codes[step * inputs + sent] : 0;
                core.eval();
                sent += core.in_valid && core.in_ready;
                if (core.result_valid && made < results.size()) results[made++] = core.result;
                if (core.out_valid) {
                    answer.push_back(core.out_data);
                    ++received;
                }
                if (++cycles > patience) {
                    std::fprintf(stderr, "a step did not end within %u cycles\n", patience);
                    return 1;
                }
            }
            answer.push_back(cycles);
        }
        answer.insert(answer.end(), results.begin(), results.end());
        std::fflush(stdout);
        std::fwrite(answer.data(), sizeof(uint32_t), answer.size(), answers);
        std::fflush(answers);
    }
    core.final();
}
