# The GBNet paper's set-up, which wants a GPU.
data:
  name: scanobjectnn
  points: 1024
  sampler: random
  augment: {scale: 1.5, shift: 0.2}
network:
  backbone: gbnet
schedule: {epochs: 300, batch_size: 32, optimiser: sgd, learning_rate: 0.1, final_rate: 0.01, warm_up: 0, weight_decay: 0.0001, smoothing: 0.2}
