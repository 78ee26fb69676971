"""Friend and Foe with the hider as a player. `gridsafe.friend_foe_v0` has the public names."""
