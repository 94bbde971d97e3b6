# Teaches a bundle the classes of a folder that `gbnet extract` wrote. The network is the bundle's own.
data: {name: examples, validation_share: 0.2}
schedule:
  epochs: 6
  batch_size: 256
  optimiser: adamw
  learning_rate: 0.002
  weight_decay: 0.01
  warm_up: 0.05
  frozen: [backbone, cues, box, hidden, logits]
  keep: last
