# Synthetic pre-training of the scout on a CPU.
schedule:
  minutes: 15
  learning_rate: 0.002
  weight_decay: 0.03
  cpu_bfloat16: true
fresh_crops: 2
replayed_crops: 10
kept_share: 0.4
