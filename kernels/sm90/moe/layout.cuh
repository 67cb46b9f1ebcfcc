// Where a multiplying thread's weights lie in a slot of the ring.
// A thread has four rows: rows r = 0 and 1 in each of two wgmmas m. Of every four MX blocks it takes number lane % 4.
#pragma once

#include "kernels/sm90/moe/instructions.cuh"
#include "kernels/sm90/moe/planner.hpp"

namespace ulpgate::kernels::moe::hopper {

// The first of the thread's rows in the step. Its second is the next one.
// Stage 1 has the gate in m = 0 and the up rows in m = 1. In stage 2 the four rows are neighbours, so that a warp adds
// whole lines. Which quad gets which rows keeps the reads of each layout free of bank conflicts.
constexpr int first_own_row(bool is_down, bool is_shuffled, int thread) {
  const int quad = thread % 32 / 4;
  const int apart = is_shuffled ? 8 : 4;
  if (is_down) return thread / 32 * 32 + quad / 4 * 16 + quad % 2 * apart + quad / 2 % 2 * (12 - apart);
  return thread / 32 * 16 + quad / 2 % 2 * 2 + quad % 2 * apart + quad / 4 * (12 - apart);
}

// The copy of a plain row's scales starts with the word that holds the byte this far before them.
// That keeps neighbouring rows equally far apart, whatever their pitch.
constexpr u32 plain_scale_lead(u32 blocks) { return blocks % 4 == 3 ? 1 : 0; }

constexpr u32 code_place(const ExpertWeights& w, u32 row, u32 block) {
  const u32 linear = w.is_shuffled ? row / 16 * 2048 + block * 256 + row % 16 * 16 : row * 128 + block * 16;
  return linear ^ (linear >> 3 & 0x70);
}

constexpr u32 scale_place(const ExpertWeights& w, u32 row, u32 block) {
  if (w.is_shuffled) return kCodeBytes + static_cast<u32>(shuffled_scale_offset(row, block, 1));
  const u32 lead = plain_scale_lead(w.blocks);
  return kCodeBytes + row * kPlainScalePitch + (row * w.blocks - lead) % 4 + lead + block;
}

// From a thread's first block to each of its eight, by 4 * half + 2m + r. These are the same in every thread.
struct alignas(16) BlockSteps {
  u32 codes[8];   // by XOR
  u32 scales[8];  // by addition

  BlockSteps(const ExpertWeights& w, bool is_down) {
    for (u32 i = 0; i < 8; ++i) {
      const u32 row = i / 2 % 2 * (is_down ? 2 : kUpColumns) + i % 2;
      codes[i] = code_place(w, row, i / 4 * 4);
      scales[i] = scale_place(w, row, i / 4 * 4) - scale_place(w, 0, 0);
    }
  }
};

}  // namespace ulpgate::kernels::moe::hopper
