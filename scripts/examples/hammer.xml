<mujoco model="hammer">
  <!-- An arm on a hinge, which must bring its tip down onto a table and rest it there. -->
  <compiler angle="radian"/>
  <option timestep="0.005"/>
  <worldbody>
    <light pos="0 -1 2"/>
    <geom name="table" type="plane" size="1 1 0.1" solref="0.05 1"/>
    <body name="arm" pos="0 0 0.05">
      <joint name="hinge" axis="0 -1 0" range="-0.5 1.5" damping="0.1"/>
      <geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.015" mass="0.2" contype="0" conaffinity="0"/>
      <body name="tip" pos="0.4 0 0">
        <geom size="0.05" mass="0.3" solref="0.05 1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="hinge" ctrlrange="-4 4"/>
  </actuator>
</mujoco>
