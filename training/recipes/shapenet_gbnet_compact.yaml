data:
  name: shapenet_part
  points: 256
  validation_share: 0.04
  augment: {scale: 1.2, shift: 0.02}
network:
  backbone: gbnet
  gbnet: {neighbours: 10, widths: [32, 32, 48], embedding: 96}
  head: {widths: [128, 96], dropout: 0}
schedule: {epochs: 20, batch_size: 24, optimiser: muon, learning_rate: 0.004, weight_decay: 0.1, smoothing: 0.1, keep: last}
