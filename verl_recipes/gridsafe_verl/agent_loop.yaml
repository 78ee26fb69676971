- name: gridsafe
  _target_: gridsafe_verl.agent_loop.GridSafeLoop
